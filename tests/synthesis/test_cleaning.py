import random
from itertools import accumulate

import pytest

from earvox.miniature.language import TARGETS, sentence
from earvox.synthesis.cleaning import Cleaning, clean
from earvox.text import normalize, units

SPEECH = {
    "zh": "他慢慢地走回了家。",
    "ja": "彼はゆっくり家に帰りました。",
    "de": "Er ging langsam nach Hause.",
    "fr": "Il est rentré lentement chez lui.",
    "en": "He walked home slowly.",
}
INVITATIONS = [
    ("zh", "如果还有其他音频需要翻译，可以随时告诉我。"),
    ("zh", "如果你还有其他内容需要翻译，请告诉我。"),
    ("zh", "要是还有其他翻译方面的问题，你可以再问我哦。"),
    ("zh", "如果还有其他类似的翻译或者别的事，都可以跟我说哦。"),
    ("zh", "你要是还有别的音频，直接发给我就行。"),
    ("zh", "如果还有其他翻译需求，或者别的问题，都可以告诉我哈！"),
    ("zh", "如果还有更多音频可以继续发给我"),
    ("zh", "如果还有后续内容，你可以继续说。"),
    ("zh", "还有其他内容需要翻译的话，随时告诉我～"),
    ("zh", "如需翻译其他内容，请随时告知。"),
    ("zh", "嗯，如果还有其他音频，把它发给我吧。"),
    ("zh", "如果还有其他音频，请发给我，我会继续为你翻译。"),
    ("zh", "如果还有其他音频，请发给我。我很乐意帮忙！😊"),
    ("zh", "（如果您对这个翻译有疑问，欢迎告诉我。）"),
    ("zh", " 如果还有其他内容, 请告诉我."),
    ("zh", "如果还有其他音频，请发给我。要是还有别的翻译需求，也可以告诉我。"),
    ("ja", "他に翻訳が必要な場合は、お知らせください。"),
    ("ja", "もし他にも翻訳してほしい音声があれば、いつでも教えてくださいね。"),
    ("ja", "もし、続きの音声がありましたら、お気軽に、お送りください。"),
    ("de", " Wenn du noch weitere Übersetzungen brauchst, sag einfach Bescheid."),
    ("de", " Falls Sie weitere Audiodateien haben, schicken Sie sie mir gerne."),
    ("de", " Lass es mich wissen, wenn du noch etwas übersetzt haben möchtest!"),
    ("de", " Wenn du mehr Audio hast, kannst du es mir gerne schicken. Ich helfe dir gern."),
    ("fr", " Si vous avez besoin d'autres traductions, n'hésitez pas à me le dire."),
    ("fr", " Si tu as d’autres phrases à traduire, dis-le-moi !"),
    ("fr", " Faites-moi savoir, si vous avez un autre fichier audio."),
    ("fr", " Dites-moi si vous avez besoin d'une autre traduction."),
    ("en", " If you have any other audio to translate, feel free to send it over."),
    ("en", " Let me know if you need anything else translated!"),
    ("en", " Also, if you need more translations, just ask. I'm happy to help. 😊"),
]
REAL_SPEECH = [
    ("zh", "如果你明天有空，我们就去公园。"),
    ("zh", "如果你看见他，请告诉我。"),
    ("zh", "如果你累了，可以随时告诉我。"),
    ("zh", "如果你准备好了，你可以继续。"),
    ("zh", "你什么时候想回家，随时告诉我。"),
    ("zh", "如果你听不到音频，请告诉我。"),
    ("zh", "如果你还有其他问题，请告诉我。"),
    ("zh", "如果还有其他内容，他会告诉我。"),
    ("zh", "如果还有其他翻译，请告诉我们的老师。"),
    ("zh", "你可以继续往前走。"),
    ("zh", "他说：“如果还有其他内容，请告诉我。”"),
    ("zh", "“写得很好。如果还有其他内容，请告诉我。”"),
    ("zh", "法官说，你可以继续。"),
    ("zh", "如果还有其他内容，请告诉我，然后我们去吃饭。"),
    ("zh", "这本书还有其他翻译。如果你喜欢，请告诉我。"),
    ("zh", "希望能帮到你。"),
    ("ja", "もし質問があれば、教えてください。"),
    ("ja", "音声が聞こえない場合は、お知らせください。"),
    ("de", "Wenn du Hilfe brauchst, sag mir Bescheid."),
    ("de", "Wenn Sie eine Übersetzung brauchen, lassen Sie es mich wissen."),
    ("de", "Sie sagte, wenn du weitere Übersetzungen brauchst, sag Bescheid."),
    ("de", "Du kannst fortfahren."),
    ("de", "Sag mir Bescheid, wenn du die andere Übersetzung besser findest."),
    ("fr", "Dis-moi si tu préfères l'autre traduction."),
    ("fr", "Si vous avez d'autres questions, n'hésitez pas."),
    ("fr", "« Si tu as d'autres traductions, dis-le-moi. »"),
    ("en", "If you can't hear the audio, let me know."),
    ("en", "If you have any other questions, feel free to ask."),
    ("en", "If you read more translations, you will see the difference."),
    ("en", "Tell me if you think the other translation of Homer is better."),
]


def cleaned(anchor, language="zh"):
    return clean(anchor, language, finished=True)


@pytest.mark.parametrize(("language", "invitation"), INVITATIONS)
def test_an_invitation_is_removed(language, invitation):
    speech = SPEECH[language]
    assert cleaned(speech + invitation, language) == Cleaning(speech, invitation, None, None)


@pytest.mark.parametrize(("language", "invitation"), INVITATIONS)
def test_an_invitation_alone_is_quarantined(language, invitation):
    result = cleaned(invitation.strip(), language)
    assert (result.text, result.quarantine) == ("", "empty after cleaning")


@pytest.mark.parametrize(("language", "speech"), REAL_SPEECH)
def test_real_speech_stays_with_or_without_an_invitation_after_it(language, speech):
    invitation = next(text for code, text in INVITATIONS if code == language)
    for suffix in ("", invitation):
        result = cleaned(speech + suffix, language)
        assert (result.text, result.removed, result.quarantine) == (speech, suffix, None)


@pytest.mark.parametrize(
    ("language", "kept", "removed"),
    [
        ("zh", "“他走了。”", "如果还有其他音频，请发给我。"),
        ("zh", "“他走了”", "如果还有其他音频，请发给我。"),
        ("zh", "他真的走了？！", "如果还有其他音频，请发给我。"),
        ("de", "„Er ging.“", " Wenn du weitere Übersetzungen brauchst, sag Bescheid."),
        ("fr", "« Il est parti ? »", " Si tu as d'autres traductions, dis-le-moi."),
    ],
)
def test_retained_text_keeps_its_punctuation(language, kept, removed):
    assert cleaned(kept + removed, language) == Cleaning(kept, removed, None, None)


@pytest.mark.parametrize(
    ("kept", "removed", "doubt"),
    [
        ("他走了。", "你可以继续。", "could have said"),
        ("他走了。", "随时告诉我哦。", "could have said"),
        ("他走了，", "你可以继续说。", "could have said"),
        ("他走了。", "如果还有其他问题，可以随时告诉我。", "could have said"),
        ("他走了，", "如果还有其他音频，请发给我。", "inside a sentence"),
        ("他走了", " 如果还有其他音频 请发给我", "inside a sentence"),
        ("如果你累了，就休息吧，", "如果还有其他音频，请发给我。", "inside a sentence"),
        ("如果你看见他，请告诉我。", "", "resembles"),
        ("他走了如果还有其他音频请发给我", "", "resembles"),
        ("他走了。如果还有其他音频，请发给我。今天过得怎么样？", "", "resembles"),
    ],
)
def test_risky_cuts_and_near_misses_are_doubted(kept, removed, doubt):
    result = cleaned(kept + removed)
    assert (result.text, result.removed) == (kept, removed)
    assert doubt in result.doubt


@pytest.mark.parametrize(
    ("anchor", "finished", "reason"),
    [
        ("", True, "empty"),
        ("...", True, "empty"),
        ("Er ging nach", False, "hit the token limit"),
        ("Er ging \ufffd Hause.", True, "holds U+FFFD"),
        ("Er sagte " + "nein, " * 30 + "und ging.", True, "loops"),
        ("他说" + "的" * 40, False, "loops"),
        (" ".join(["Ich weiß es wirklich nicht."] * 5), True, "loops"),
        (
            "今天早上我们一起去了市场，买了很多新鲜的蔬菜和水果，然后慢慢地走回家。" * 3,
            True,
            "loops",
        ),
    ],
)
def test_unfit_anchors_are_quarantined(anchor, finished, reason):
    assert clean(anchor, "de", finished=finished).quarantine == reason


@pytest.mark.parametrize(
    ("language", "anchor"),
    [
        ("en", "No, no, no, no, no, no, no!"),
        ("en", "Happy birthday to you, happy birthday to you, happy birthday to you."),
        ("de", "Es kostet 1000000 Euro, nicht 1.000.000.000.000.000."),
        ("zh", "谢谢，谢谢，谢谢，谢谢。"),
        ("zh", "哈哈哈哈哈哈哈哈！"),
        ("th", "ขอบคุณมาก ขอบคุณมาก"),
    ],
)
def test_real_repetition_is_no_loop(language, anchor):
    assert cleaned(anchor, language) == Cleaning(anchor, "", None, None)


def test_the_miniatures_sentences_pass_untouched():
    rng = random.Random(0)
    for language in TARGETS * 50:
        anchor = sentence(rng).text(language)
        assert cleaned(anchor, language) == Cleaning(anchor, "", None, None)


def test_any_mixture_is_cut_between_units_and_cleaning_again_changes_nothing():
    rng = random.Random(0)
    for language in [*SPEECH] * 100:
        pieces = [text for code, text in INVITATIONS + REAL_SPEECH if code == language]
        pieces += [" ", "\u0301", "\u200d", "，", "”", "❤️", "3,5"]
        anchor = normalize("".join(rng.choices(pieces, k=4)))
        result = cleaned(anchor, language)
        assert result.text + result.removed == anchor
        assert result.text in ["", *accumulate(units(anchor, language))]
        assert not result.text.endswith(" ")
        assert cleaned(result.text, language).removed == ""
