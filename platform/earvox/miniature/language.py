"""A small language with exact translations.

Word order differs between the languages as it does in real text (the German verb comes last, the
Chinese place comes before the verb), so a simultaneous translator has to wait in some places and
may commit in others.
"""

import random
from dataclasses import dataclass

from earvox.languages import UNSPACED

SOURCE = "en"
TARGETS = ("de", "fr", "zh", "ja")
CLAUSE_COUNTS = (1, 2, 2, 3, 3, 4)

Phrase = dict[str, str]  # language to wording
Clause = dict[str, Phrase]  # slot to phrase, in spoken order


def _table(rows: str) -> list[Phrase]:
    languages = (SOURCE, *TARGETS)
    return [dict(zip(languages, row.split("|"), strict=True)) for row in rows.strip().splitlines()]


TIMES = _table("""
today|heute|aujourd'hui|今天|今日
tomorrow|morgen|demain|明天|明日
on Monday|am Montag|lundi|星期一|月曜日に
on Friday|am Freitag|vendredi|星期五|金曜日に
next week|nächste Woche|la semaine prochaine|下周|来週
this evening|heute Abend|ce soir|今晚|今晩
""")
SUBJECTS = _table("""
the teacher|der Lehrer|le professeur|老师|先生
the doctor|die Ärztin|le médecin|医生|医者
the engineer|der Ingenieur|l'ingénieur|工程师|技術者
the student|die Studentin|l'étudiante|学生|学生
the farmer|der Bauer|l'agriculteur|农民|農家
my neighbor|mein Nachbar|mon voisin|我的邻居|私の隣人
my sister|meine Schwester|ma sœur|我的姐姐|私の姉
our driver|unser Fahrer|notre chauffeur|我们的司机|私たちの運転手
the captain|der Kapitän|le capitaine|船长|船長
the mayor|der Bürgermeister|le maire|市长|市長
""")
MODALS = _table("""
will|wird|va|将|します
must|muss|doit|必须|しなければなりません
can|kann|peut|可以|できます
wants to|möchte|veut|想|したがっています
""")
VERBS = _table("""
repair|reparieren|réparer|修理|修理
inspect|überprüfen|inspecter|检查|点検
order|bestellen|commander|订购|注文
photograph|fotografieren|photographier|拍摄|撮影
buy|kaufen|acheter|购买|購入
sell|verkaufen|vendre|出售|販売
use|benutzen|utiliser|使用|使用
clean|reinigen|nettoyer|清洁|掃除
""")
OBJECTS = _table("""
the bicycle|das Fahrrad|le vélo|自行车|自転車
the red car|das rote Auto|la voiture rouge|红色的汽车|赤い車
the old piano|das alte Klavier|le vieux piano|旧钢琴|古いピアノ
the new computer|den neuen Computer|le nouvel ordinateur|新电脑|新しいコンピューター
the small boat|das kleine Boot|le petit bateau|小船|小さい船
the refrigerator|den Kühlschrank|le réfrigérateur|冰箱|冷蔵庫
the washing machine|die Waschmaschine|la machine à laver|洗衣机|洗濯機
the big table|den großen Tisch|la grande table|大桌子|大きいテーブル
the camera|die Kamera|l'appareil photo|相机|カメラ
the telescope|das Teleskop|le télescope|望远镜|望遠鏡
""")
PLACES = _table("""
in the garden|im Garten|dans le jardin|在花园里|庭で
at the station|am Bahnhof|à la gare|在车站|駅で
in the city|in der Stadt|en ville|在城里|町で
at the market|auf dem Markt|au marché|在市场|市場で
at the harbor|am Hafen|au port|在港口|港で
in the office|im Büro|au bureau|在办公室|事務所で
""")
LINKS = _table("""
and|und|et|而且|そして
but|aber|mais|但是|しかし
""")
SLOTS = {"L": LINKS, "T": TIMES, "S": SUBJECTS, "M": MODALS, "V": VERBS, "O": OBJECTS, "P": PLACES}
# The recordings in clips.ogg are in this order.
PHRASES = [phrase[SOURCE] for slot in SLOTS.values() for phrase in slot]

_ORDERS = {"en": "LTSMVOP", "de": "LSMOPV", "fr": "LTSMVOP", "zh": "LTSMPVO", "ja": "LTSPOVM"}
_GERMAN_ORDER_AFTER_TIME = "LTMSOPV"
_JAPANESE_PARTICLES = {"S": "は", "O": "を"}
_PUNCTUATION = {"zh": ("，", "。"), "ja": ("。", "。")}  # between clauses, and at the end


@dataclass(frozen=True, slots=True)
class Sentence:
    clauses: list[Clause]

    @property
    def phrases(self) -> list[Phrase]:
        """In spoken order."""
        return [phrase for clause in self.clauses for phrase in clause.values()]

    def text(self, language: str) -> str:
        joint, stop = _PUNCTUATION.get(language, (", ", "."))
        body = joint.join(_spell(clause, language) for clause in self.clauses)
        return body[0].upper() + body[1:] + stop


def sentence(rng: random.Random, length: int | None = None) -> Sentence:
    """Draw `length` clauses, by default one to four."""
    count = length or rng.choice(CLAUSE_COUNTS)
    return Sentence([_draw_clause(rng, linked=index > 0) for index in range(count)])


def _draw_clause(rng: random.Random, *, linked: bool) -> Clause:
    present = {"L": linked, "T": rng.random() < 0.5, "P": rng.random() < 0.6}
    return {slot: rng.choice(rows) for slot, rows in SLOTS.items() if present.get(slot, True)}


def _spell(clause: Clause, language: str) -> str:
    order = _GERMAN_ORDER_AFTER_TIME if language == "de" and "T" in clause else _ORDERS[language]
    particles = _JAPANESE_PARTICLES if language == "ja" else {}
    words = [clause[slot][language] + particles.get(slot, "") for slot in order if slot in clause]
    return ("" if language in UNSPACED else " ").join(words)
