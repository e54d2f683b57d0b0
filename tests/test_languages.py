import pytest

from earvox.errors import UserError
from earvox.languages import language_code, language_name, target_code


@pytest.mark.parametrize(
    ("code", "spellings"),
    [
        ("de", ["DE", " de_de", "deu", "German"]),
        ("zh", ["zh-CN", "cmn_hans_cn", "Mandarin Chinese"]),
        ("yue", ["yue_hant_hk", "Cantonese Chinese"]),
        ("rm", ["rm-sursilv"]),
        ("gd", ["Scottish Gaelic"]),
    ],
)
def test_spellings(code, spellings):
    assert {language_code(spelling) for spelling in spellings} == {code}


@pytest.mark.parametrize(
    "spelling", ["", "xx", "und", "German Shepherd", "de,zh", "Danobié", "\udce9"]
)
def test_what_is_no_language(spelling):
    with pytest.raises(UserError, match="not a language"):
        language_code(spelling)


def test_a_target_keeps_its_script():
    assert language_name(target_code("zh-CN")) == "Chinese"
    with pytest.raises(UserError, match="another script"):
        target_code("zh-TW")
