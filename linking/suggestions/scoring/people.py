"""The names of people, as a first and a last part. Namesakes are common, so each part weighs little."""

from collections import defaultdict
from collections.abc import Sequence

from rapidfuzz.distance import OSA, JaroWinkler

from linking.suggestions.scoring.words import Evidence, is_misspelt, is_shortened, words

SAME = Evidence(2.65, "same_name", 0.7, by_value=True)
MISSPELT = Evidence(1.2, "misspelt_name", 0.1, by_value=True)
NICKNAME = Evidence(1.2, "nickname", 0.05, by_value=True)
INITIAL = Evidence(0.8, "initial", 0.03)
LOOSE = Evidence(0.0, "loosely_similar_name", 0.04)
DIFFERENT = Evidence(-3.5, "different_name", 0.08)

_TITLES = frozenset(words("dame dr esq lady lord miss mr mrs ms mx phd prof rev sir"))
_FEMININE = frozenset(words("etta ette ina ine la le"))  # endings: Daniel is not short for Danielle
# Forms of one English first name. Plain beginnings, such as Chris, need no entry.
_FORMS = """
abigail abby gail, abraham abe bram, albert al bert bertie, alexander alec alex lex sandy sasha xander,
alexandra alex lexi sandra sandy sasha, alfred al alfie fred, alice allie ally, amanda mandy,
andrew andy drew, ann anna anne annie nan nancy, anthony antony tony, archibald archie, arthur art artie,
augustus gus, barbara babs barbie, beatrice bea trixie, benjamin ben benji benny, bernard barney bernie,
caroline carol carrie, catherine katherine kathryn cathy kate kathy katie kay kit kitty,
charles charlie charley chas chuck, charlotte charlie lottie, christine christina chrissy tina,
christopher kit topher, cynthia cindy, daniel dan danny, david dave davey davy, deborah debbie debra,
donald don donnie, dorothy dolly dora dot dottie, edmund ed eddie ned ted,
edward ed eddie eddy ned ted teddy, edwin ed eddie, eleanor ella ellie nell nora,
elizabeth bess bessie beth betsy betty eliza libby lisa liz lizzie, emily emmy millie, ernest ernie,
eugene gene, evelyn eve evie, florence flo flossie, frances fanny fran frankie, francis frank frankie,
frederick fred freddie freddy fritz, gabriel gabe, geoffrey jeffrey geoff jeff, george geordie georgie,
gerald gerry jerry, gertrude gertie trudy, gilbert gil bert, harold hal harry, harriet hattie,
helen ellen nell nellie, henry hal hank harry, herbert bert herb herbie, howard howie, hugh hughie,
isaac ike, isabel isabella bella izzy, jacob jake, james jamie jim jimmie jimmy, jane janie jenny,
jennifer jen jenny, jeremy jeremiah jerry, jessica jess jessie, john jack jackie jock johnny jon,
jonathan jon jonny, joseph jo joe joey, josephine jo josie, judith judy, kenneth ken kenny,
laurence lawrence larry laurie, leonard len lenny leo, lewis louis lew lou louie, lillian lily,
margaret daisy greta madge maggie marge margie meg peg peggy, martha mattie patty, martin marty,
mary mae mamie molly polly, matilda tilly, matthew matt matty, michael mick mickey mike mikey,
nathaniel nathan nat nate, nicholas nick nicky, oliver ollie, olivia liv livvy,
patricia pat patsy patty trish, patrick paddy pat, peter pete, philip phillip phil pip, raymond ray,
rebecca becca becky, reginald reg reggie rex, richard dick dickie rich richie rick ricky,
robert bert bob bobbie bobby rob robbie robin, ronald ron ronnie, rose rosemary rosie, samuel sam sammy,
sarah sadie sally sara, sophia sophie, stephen steven steve stevie, susan susanna sue susie suzy,
terence terry, theodore ted teddy theo, theresa teresa tess tessa terry, thomas thos tom tommie tommy,
timothy tim timmy, victoria tori vicki vicky, vincent vince vinny, virginia ginny, walter wally walt wat,
william bill billie billy liam will willie willy wm, zachary zach zack
"""
_FAMILIES: dict[str, set[int]] = defaultdict(set)
for _number, _family in enumerate(_FORMS.split(",")):
    for _form in _family.split():
        _FAMILIES[_form].add(_number)


def read_person(values: Sequence[str]) -> tuple[str, str]:
    """The first and the last part of a name, from the values of its fields. Either may be blank."""
    parts = [_untitled(value) for value in values]
    given = [value for value, part in zip(values, parts, strict=True) if part]
    if len(given) == 1 and len(whole := _untitled(" ".join(reversed(given[0].split(",", 1))))) > 1:
        return " ".join(whole[:-1]), whole[-1]
    return " ".join(word for part in parts[:-1] for word in part), " ".join(parts[-1])


def _untitled(value: str) -> list[str]:
    return [word for word in words(value) if word not in _TITLES] if value else []


def compare_parts(a: str, b: str) -> Evidence:
    """Two first names, or two last names."""
    if " " not in a and " " not in b:
        return _compare_words(a, b)
    whole = _compare_words(a.replace(" ", ""), b.replace(" ", ""))
    one, other = a.split(), b.split()
    # With a middle name or a double name, one word will do. An initial counts only in first place.
    best = max(
        _compare_words(x, y)
        for x in one
        for y in other
        if min(len(x), len(y)) > 2 or (x, y) == (one[0], other[0])
    )
    return max(whole, min(best, NICKNAME))


def _compare_words(a: str, b: str) -> Evidence:
    if a.isascii() and b.isascii() and (len(a) == 1 or len(b) == 1):
        return INITIAL if a[0] == b[0] else DIFFERENT
    if a == b:
        return SAME
    if a in _FAMILIES and b in _FAMILIES and _FAMILIES[a] & _FAMILIES[b]:
        return NICKNAME
    likeness = JaroWinkler.similarity(a, b)
    short, long = sorted((a, b), key=len)
    if likeness < 0.7 or (len(short) > 3 and long.removeprefix(short) in _FEMININE):
        return DIFFERENT
    if is_misspelt(a, b):
        return MISSPELT
    if is_shortened(a, b):
        return NICKNAME
    return LOOSE if likeness >= 0.84 or OSA.distance(a, b) <= (max(len(a), len(b)) + 1) // 3 else DIFFERENT


def describe(first: Evidence, last: Evidence) -> str:
    """One reason for both parts."""
    found = [part for part in (first, last) if part.reason]
    agreeing = [part for part in found if part is not DIFFERENT]
    if not agreeing:
        return "different_name" if found else ""
    if len(agreeing) == 1:
        return "partly_same_name" if len(found) == 1 else "partly_different_name"
    if NICKNAME in found:
        return "same_name_but_nickname" if SAME in found else "similar_name"
    return "same_name" if first is last is SAME else "similar_name"
