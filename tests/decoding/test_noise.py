import numpy as np
import pytest
import soundfile

from earvox.decoding.noise import LeadIn, recorded
from earvox.errors import UserError

SPEECH = (0.3 * np.sin(np.arange(20_000))).astype(np.float32)


@pytest.fixture
def recordings(tmp_path):
    soundfile.write(tmp_path / "hum.wav", np.random.default_rng(0).uniform(-1, 1, 5000), 8000)
    soundfile.write(tmp_path / "silent.wav", np.zeros(5000), 8000)
    (tmp_path / "bad.wav").write_text("no")
    return [str(tmp_path / name) for name in ("bad.wav", "silent.wav", "hum.wav")]


@pytest.mark.parametrize("recorded", [False, True])
def test_noise_is_20_db_down_and_seeded(recordings, recorded):
    def made(name, seed=0):
        return LeadIn(5, seed, recordings * recorded).before(name, SPEECH)

    noise, speech = np.split(made("a"), [80_000])
    assert np.array_equal(speech, SPEECH)
    assert np.sqrt(np.mean(noise**2) / np.mean(SPEECH**2)) == pytest.approx(0.1, rel=1e-3)
    assert np.array_equal(made("a"), made("a"))
    assert not np.array_equal(made("a"), made("b")) and not np.array_equal(made("a"), made("a", 1))


def test_a_folder_without_noise_is_refused(recordings):
    with pytest.raises(UserError, match="silent or unreadable"):
        recorded(recordings[:2], np.random.default_rng(0), 1)
