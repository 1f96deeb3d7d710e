"""Turning a statement in English into the question that it answers, by rule.

The question keeps the statement's words, so that a patient who matches words finds the fact.
What no rule fits is quoted, never cut into loose words.
"""

import re

_PATIENT = r"(?:I|he|she|(?:the )?(?:patient|pt|man|woman|boy|girl|child))"
_FORMS_OF_BE = "is|are|was|were"
_MODALS = "can|could|will|would|does|do|did"
# Verbs that can follow a complaint, or begin a note that leaves the patient out.
_VERBS = (
    "use|take|smoke|drink|eat|feel|work|live|sleep|wake|need|get|keep|come|go|spread|radiate|move"
    "|start|begin|last|occur|ease|improve|worsen|hurt|follow|settle|persist|increase|wear|pass"
)
_PAST = {"began": "begin", "came": "come", "went": "go", "took": "take", "felt": "feel"}
_PAST |= {"ate": "eat", "drank": "drink", "woke": "wake", "got": "get", "fell": "fall"}
_PAST |= {"lost": "lose", "had": "have", "became": "become", "slept": "sleep", "quit": "quit"}
_PAST |= {"started": "start", "lasted": "last", "moved": "move", "underwent": "undergo"}
_PARTICIPLE = (
    r"been|had|lost|taken|eaten|felt|gone|fallen|become|seen|undergone|slept|drunk|run|ever|recently"
    r"|(?!(?:de|in)creased|reduced|elevated|raised|blurred|blocked|\w*[aeiou]ed\b)\w{3,}ed"
)
_ONE = re.compile(rf"(?:{_PATIENT} (?:also |often |still |usually |now )?)?(\w+)(.*)", re.I)
_ABOUT_THE_PATIENT = re.compile(
    rf"(?:{_PATIENT}|has|had|denies|reports|is|was|(?:{_VERBS})e?s) ", re.IGNORECASE
)
_NOUN = r"(?!(?:and|that|which|who|when|if|s?he|there|it|never|ever|on|in|at) )[\w'-]+"
_THING = rf"it|there|they|(?:{_NOUN} ){{0,4}}?{_NOUN}"
_ABOUT_A_THING = re.compile(
    rf"({_THING}) ({_FORMS_OF_BE}|{_MODALS}|(?:has|have)(?= been)|(?:{_VERBS})e?s"
    rf"|{'|'.join(_PAST)})( .*)",
    re.IGNORECASE,
)
_REPORT = re.compile(rf"({_THING}) (show|reveal|demonstrate)(?:s|e?d)?[ :].*", re.IGNORECASE)
_DEFINITE = re.compile(r"(?:it|the|his|her|my)\b")
_LABELLED = re.compile(r"([^\W\d][^:.,;]{0,60}): \S.*", re.DOTALL)
_SECOND_CLAUSE = re.compile(
    r"; |,? (?:but|which|because|although|so) "
    rf"|,? and (?:he|she|I|it|has|had|is|was|cannot|does|denies|(?:{_VERBS})s) "
)
_NEGATION = re.compile(r"\A (?:not|no longer|no)\b")
_AMOUNT = re.compile(r" (?:for|since) \d.*")
_WORDING = (
    (r"\b[Cc]annot\b|\b[Cc]an't\b", "can not"),
    (r"(?<=\w)n't\b", " not"),
    (r"\bnever\b", "ever"),
    (r"\b(?:[Tt]he )?[Pp]atient['\u2019]s\b", "his"),
)
_ADDRESSED = (
    (r"\b(?:him|me)\b|\bher\b(?=$|,| (?:up|awake|at|to|from|in|a|an|the)\b)", "you"),
    (r"\b(?:his|her|my)\b", "your"),
    (r"\b(?:him|her|my)self\b", "yourself"),
    (r"\b(?:s?he|I) (?:is|am)\b", "you are"),
    (r"\b(?:s?he|I) was\b", "you were"),
    (r"\bs?he has\b", "you have"),
    (r"\bs?he (\w+[^\Ws])s\b", lambda found: f"you {_stem(f'{found[1]}s')}"),
    (r"\bs?he\b", "you"),
)


def label_of(fact: str) -> str | None:
    """`Smoker` in `Smoker: yes`."""
    found = _LABELLED.fullmatch(fact)
    return found[1].strip() if found else None


def question_about(fact: str) -> str:
    whole = " ".join(fact.split()).rstrip(".!?")
    if (label := label_of(fact)) and not _REPORT.fullmatch(whole):
        return f"What about {_uncapitalised(label)}?"
    clause = _SECOND_CLAUSE.split(whole)[0]
    for pattern, plain in _WORDING:
        clause = re.sub(pattern, plain, clause)
    if denied := re.fullmatch(r"no (.+)", clause, re.IGNORECASE):
        return f"Any {denied[1]}?"
    is_personal = _ABOUT_THE_PATIENT.match(clause)
    if question := _of_the_patient(clause) if is_personal else _of_a_thing(clause):
        for pattern, addressed in _ADDRESSED:
            question = re.sub(pattern, addressed, question)
        return f"{question}?"
    return f'What about "{whole}"?' if " " in whole else f"What about {_uncapitalised(whole)}?"


def _of_the_patient(clause: str) -> str | None:
    if not (found := _ONE.fullmatch(clause)):
        return None
    verb, rest = found[1].lower(), _AMOUNT.sub("", _NEGATION.sub("", found[2]))
    if verb in ("denies", "reports", "complains", "presents"):
        finding = re.sub(r"\A (?:of|with|having|no)\b", "", rest)
        is_a_clause = re.match(r" (?:that|s?he|feeling|being|taking|using|smoking)\b", finding)
        return None if is_a_clause or not finding else f"Do you have{finding}"
    if verb in ("has", "have"):
        is_perfect = re.match(rf" (?:{_PARTICIPLE})\b", rest) or found[2].startswith(" not ")
        return f"Have you{rest}" if is_perfect else f"Do you have{rest}"
    if opener := {"is": "Are", "am": "Are", "was": "Were", "does": "Do"}.get(verb):
        return f"{opener} you{rest}" if rest else None
    if verb in _MODALS.split("|"):
        return f"{verb.capitalize()} you{rest}"
    if verb in _PAST:
        return None if rest.startswith(" been") else f"Did you {_PAST[verb]}{rest}"
    if verb.endswith("ed") and not verb.endswith("eed"):
        return f"Is it true that you {verb}{rest}"
    if verb.endswith("s") and verb not in ("sometimes", "always", "says", "states"):
        return None if re.match(r" (?:and|or) ", rest) else f"Do you {_stem(verb)}{rest}"
    return None


def _of_a_thing(clause: str) -> str | None:
    if not (found := _ABOUT_A_THING.fullmatch(clause)):
        report = _REPORT.fullmatch(clause)
        return report and f"What did {_uncapitalised(report[1])} {report[2].lower()}"
    subject, verb, rest = _uncapitalised(found[1]), found[2].lower(), found[3]
    rest = _NEGATION.sub(lambda word: " any" if word[0] == " no" else "", rest)
    if verb in _FORMS_OF_BE.split("|") and re.match(r" \d", rest):
        return f"What {verb} {subject}"
    if verb in _PAST:
        return f"Did {subject} {_PAST[verb]}{rest}"
    if re.fullmatch(f"{_FORMS_OF_BE}|{_MODALS}|has|have", verb):
        return f"{verb.capitalize()} {subject}{rest}"
    # A word such as `moves` or `drinks` may be a noun, with the verb still to come.
    is_a_noun = re.match(" (?:are|were|have) ", rest) or not _DEFINITE.match(subject)
    return None if is_a_noun else f"Does {subject} {_stem(verb)}{rest}"


def _stem(verb: str) -> str:
    """Of a verb in the third person."""
    if verb.endswith("ies") and len(verb) > 4:
        return f"{verb[:-3]}y"
    return verb[:-2] if re.search(r"(?:ss|sh|[^a]ch|x|o)es$", verb) else verb[:-1]


def _uncapitalised(text: str) -> str:
    """`BMI` stays as it is."""
    return text if text[1:2].isupper() else text[:1].lower() + text[1:]
