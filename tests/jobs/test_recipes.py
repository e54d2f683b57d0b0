"""Reading and checking recipes. test_train.py runs one."""

import pytest

from earvox import miniature
from earvox.miniature.speech import write_corpus
from earvox.pipelines.recipes import recipe as adapters
from earvox.pipelines.recipes.policy import PolicyRecipe
from earvox.pipelines.recipes.sections import Top
from support import ROOT, refusal


def load(uri):
    return adapters.load(Top(uri))


CLEAN = """\
out: out
model: miniature
to: [de, zh]
synthesize:
  corpora: audio
train:
  learning_rate: 0.001
"""


@pytest.fixture
def recipe(tmp_path):
    write_corpus(tmp_path / "audio", 3, seed=110)
    (tmp_path / "recipe.yaml").write_text(CLEAN)
    return tmp_path / "recipe.yaml"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("[de, zh]", "German, ZH").replace("0.001", "1e-3").encode(),
        CLEAN.replace("learning_rate", "Learning-Rate").replace("audio", "[./audio/]").encode(),
        f"---\n# A title\n\n{CLEAN}  seed:\nsweep:\nfrom: ~\n".encode(),
    ],
)
def test_a_recipe_as_people_save_it_means_the_same(recipe, saved):
    clean = load(str(recipe))
    recipe.write_bytes(saved)
    assert load(str(recipe)) == clean


def test_no_is_norwegian(recipe):
    recipe.write_text(CLEAN.replace("[de, zh]", "no"))
    assert load(str(recipe)).synthesis.to == ["no"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("learning_rate", "lerning_rate", "train.lerning_rate is no key of a recipe; did you mean"),
        ("model:", "colour:", "colour is no key"),
        ("  learning_rate: 0.001", "  chains: elsewhere", "train.chains is no key"),
        ("0.001", "fast", "train.learning_rate fast"),
        ("out: out", "to: fr", "to is given twice"),
        ("out: out", "", "no output folder"),
        ("  corpora", "\tcorpora", "not valid YAML"),
        ("  corpora: audio", "  - audio", "synthesize must hold"),
        ("corpora: audio", "corpora: nowhere", "no corpus at"),
        ("corpora: audio", "limit: 3", "synthesize.corpora"),
        ("[de, zh]", "ko", "does not write Korean"),
        ("learning_rate: 0.001", "margins: 0.5", "the chains have 0"),
        ("train:", "sweep: {corpora: audio}\ntrain:", "shares 3 utterances with training"),
        ("train:", "sweep: {policy: eager}\ntrain:", "no policy"),
        ("train:", "sweep: {../up: {corpora: audio}}\ntrain:", "names a folder"),
    ],
)
def test_mistakes_get_one_line_before_anything_is_written(recipe, capsys, old, new, cause):
    recipe.write_text(CLEAN.replace(old, new))
    assert cause in refusal(capsys, "run", recipe)
    assert not recipe.with_name("out").exists()


def test_the_shipped_recipes_load():
    files = [*(ROOT / "jobs/recipes").glob("*.yaml"), miniature.DEMO_RECIPE]
    tops = {file.stem: Top(str(file)) for file in files}
    recipes = {
        name: PolicyRecipe(top) if "train_policy" in top.values else adapters.load(top)
        for name, top in tops.items()
    }
    assert recipes["paper2_ko"].sweeps["silfleurs"].lead_in == 5
    paper = recipes["paper1"]
    assert len({training.out for training in paper.trainings}) == 18
    assert list(paper.sweeps) == ["fleurs", "covost2"]
    assert list(recipes["own_audio"].sweeps) == ["withheld"]
