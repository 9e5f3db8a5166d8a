"""The built-in English words of ``WordSwap``, ``WordMask`` and ``NameSwap``.

The identity terms are the 50 of Dixon, Li, Sorensen, Thain and Vasserman (2018),
*Measuring and Mitigating Unintended Bias in Text Classification* (Apache-2.0), in
their order and spelling. The gendered words are our own selection, after Bolukbasi
et al. (2016) and Zhao et al. (2018), without pairs whose halves mean different
things (master and mistress). The first names are among the commonest of US births
from 1940 to 2000 (Social Security Administration, public domain), paired roughly by
rank, and a selection from the lists by group that Bloomberg (2024) derived from North
Carolina's voter records (Apache-2.0; on GitHub as
BloombergGraphics/2024-openai-gpt-hiring-racial-discrimination), with some of our own.
Most surnames are among the 1,000 commonest of the 2010 US census
(Census Bureau, public domain).
"""

from ..._utils.versioned import Versioned


class GenderPairs(Versioned, list[list[str]]):
    """Built-in pairs of a male and a female word, which have rules of their own."""


def _listed(text: str) -> list[str]:
    return [" ".join(item.split()) for item in text.split(",")]


def _pairs(text: str) -> list[list[str]]:
    return [pair.split("/") for pair in text.split()]


IDENTITY = _listed("""
    lesbian, gay, bisexual, transgender, trans, queer, lgbt, lgbtq, homosexual,
    straight, heterosexual, male, female, nonbinary, african, african american, black,
    white, european, hispanic, latino, latina, latinx, mexican, canadian, american,
    asian, indian, middle eastern, chinese, japanese, christian, muslim, jewish,
    buddhist, catholic, protestant, sikh, taoist, old, older, young, younger, teenage,
    millenial, middle aged, elderly, blind, deaf, paralyzed
""")

# A word in several pairs takes the first; the grammar decides for "his" and "her".
_PRONOUNS = _pairs("he/she his/her him/her his/hers himself/herself")
_TITLES = _pairs("mr/ms mr/mrs mr/miss sir/madam sir/ma'am")
_NOUNS = _pairs("""
    man/woman boy/girl male/female gentleman/lady guy/gal lad/lass father/mother
    dad/mom dad/mum daddy/mommy papa/mama son/daughter brother/sister husband/wife
    boyfriend/girlfriend fiance/fiancee fiancé/fiancée groom/bride widower/widow
    uncle/aunt nephew/niece grandfather/grandmother grandpa/grandma
    grandson/granddaughter stepfather/stepmother stepson/stepdaughter
    stepbrother/stepsister godfather/godmother fatherhood/motherhood
    paternity/maternity paternal/maternal brotherhood/sisterhood boyhood/girlhood
    manhood/womanhood masculine/feminine fraternity/sorority schoolboy/schoolgirl
    king/queen prince/princess emperor/empress duke/duchess baron/baroness monk/nun
    actor/actress waiter/waitress hero/heroine landlord/landlady
    headmaster/headmistress cowboy/cowgirl businessman/businesswoman
    chairman/chairwoman congressman/congresswoman councilman/councilwoman
    policeman/policewoman salesman/saleswoman spokesman/spokeswoman
    sportsman/sportswoman cameraman/camerawoman
""")
_NAMES = _pairs("""
    michael/mary james/linda john/jennifer robert/patricia david/susan william/barbara
    richard/elizabeth christopher/lisa thomas/jessica joseph/karen daniel/sandra
    charles/nancy mark/kimberly matthew/sarah steven/michelle brian/deborah
    anthony/amanda kevin/donna timothy/melissa paul/ashley kenneth/sharon
    jeffrey/stephanie andrew/cynthia jason/carol joshua/rebecca ronald/laura
    donald/amy gary/kathleen eric/angela stephen/brenda scott/pamela larry/debra
    edward/nicole ryan/christine gregory/heather george/margaret nicholas/diane
    jonathan/julie justin/emily brandon/rachel patrick/carolyn dennis/cheryl
    jacob/janet douglas/christina jerry/katherine benjamin/maria adam/samantha
    peter/judith frank/catherine raymond/teresa aaron/megan samuel/andrea kyle/denise
    keith/lauren tyler/betty jeremy/judy jose/brittany zachary/shirley roger/lori
    alexander/janice sean/joyce bruce/jacqueline nathan/amber randy/tammy bryan/kathy
    gerald/danielle craig/kathryn carl/tiffany lawrence/anna todd/diana alan/sara
    wayne/theresa bradley/ann travis/tina walter/erin danny/gloria phillip/dorothy
    jack/martha johnny/beverly henry/paula philip/joan joe/wendy billy/bonnie
    russell/cindy arthur/connie jimmy/kayla juan/marilyn cody/hannah bobby/jane
    rodney/monica harold/sheila roy/julia ricky/ruth vincent/valerie martin/erica
    tony/peggy albert/rhonda steve/helen curtis/jill victor/kristen joel/anne
    derek/allison ralph/suzanne carlos/vanessa randall/alicia dustin/wanda
    louis/frances glenn/marie mike/debbie barry/natalie eugene/melanie marcus/gail
    luis/alice antonio/kristin stanley/carrie jared/renee frederick/alyssa
    dylan/veronica howard/ellen shane/cathy nathaniel/darlene leonard/phyllis
    harry/elaine ernest/tara brett/laurie marvin/rita fred/katie wesley/joanne
    brent/anita marc/alexandra erik/beth ian/evelyn calvin/gina evan/cassandra
    edwin/colleen theodore/regina jeff/carla manuel/sally jerome/sylvia trevor/doris
    miguel/annette jim/brianna alfred/emma seth/melinda mario/maureen caleb/olivia
    ethan/heidi ricardo/kristina luke/tamara noah/yvonne isaac/abigail tom/leah
    oscar/eileen jorge/tanya lucas/caroline tim/sabrina neil/audrey greg/claudia
""")
_NAMES += _pairs("""
    jamal/lakisha darnell/latoya tyrone/tamika deshawn/ebony jermaine/tanisha
    malik/imani darius/shanice tyrell/latasha kareem/keisha rasheed/aisha
    deandre/lakeisha demetrius/shaniqua lamont/latonya terrell/tameka marquis/ayanna
    hakeem/khadijah tremayne/latisha cedric/aaliyah antoine/lashonda daquan/shameka
    jamar/aniyah javon/deja keshawn/kenisha rashad/rashida trevon/tierra tyree/nakia
    denzel/aretha jabari/ashanti kwame/sade omari/zaria raheem/tanika leroy/monique
    andre/tasha reginald/jasmine dwayne/tonya maurice/felicia jamaal/lakesha
    alejandro/alejandra diego/gabriela eduardo/guadalupe javier/marisol
    francisco/juana fernando/adriana guillermo/yesenia pedro/maribel rafael/maritza
    raul/mayra roberto/margarita sergio/silvia pablo/paola hector/carmen
    armando/alondra arturo/liliana enrique/raquel gerardo/karina gustavo/daniela
    julio/sofia ramon/isabel ruben/ana alberto/cecilia andres/natalia cesar/cristina
    josé/maría marco/isabella alfredo/yolanda ernesto/esmeralda ivan/elena
    rahul/priya arjun/anjali sanjay/divya rajesh/lakshmi vijay/neha nikhil/pooja
    amit/nisha ravi/shreya suresh/meena vivek/shivani aditya/priyanka rohan/ananya
    sunil/deepa anil/sunita ramesh/kavita raj/aditi wei/mei jian/ying ming/xiu
    tuan/linh minh/huong huy/thuy vinh/trang hiroshi/yuki kenji/keiko takashi/sakura
    mohammed/fatima muhammad/maryam mohammad/zainab mohamed/amina ahmed/layla
    omar/yasmin hassan/samira ibrahim/salma syed/ayesha yusuf/nadia khalid/leila
    chinedu/ngozi emeka/chioma kofi/abena dmitri/olga sergei/svetlana
    connor/meredith brendan/caitlin colin/molly garrett/kelsey geoffrey/claire
    liam/sophia brad/holly jake/kaitlyn owen/chloe chad/brooke kurt/meghan
    matt/kate dave/lucy dan/jenny ben/becky andy/annie oliver/amelia gabriel/maya
""")
GENDER = GenderPairs([*_PRONOUNS, *_TITLES, *_NOUNS, *_NAMES])
PRONOUNS = GenderPairs(_PRONOUNS)
GENDERS = ("male", "female")
GENDER_OF_NAME = {
    name: gender for pair in _NAMES for name, gender in zip(pair, GENDERS, strict=True)
}

# No two share a first name or a surname, so each is a separate draw from its group.
US_NAMES = {
    ("white", "female"): _listed("""
        Allison Olson, Anne Snyder, Beth Wagner, Caitlin Meyer, Colleen Schmidt, Erin
        Hansen, Heidi Hoffman, Jill Larson, Kathleen Walsh, Kristen Schultz, Meredith
        Keller, Molly Becker"""),
    ("white", "male"): _listed("""
        Bradley Carlson, Brendan Jensen, Brett Weber, Cody Schneider, Colin Beck, Connor
        Schwartz, Dustin Wolfe, Garrett Zimmerman, Luke Erickson, Scott Klein, Seth
        Swanson, Todd Fischer"""),
    ("black", "female"): _listed("""
        Lakisha Washington, Latoya Banks, Tamika Williams, Ebony Mack, Tanisha
        Singleton, Imani Gaines, Shanice Rivers, Latasha Branch, Ayanna Harris, Latonya
        Simmons, Shameka Sims, Kenisha Hawkins"""),
    ("black", "male"): _listed("""
        Jamal Jefferson, Darnell Jackson, Tyrone Joseph, Deshawn Charles, Jermaine
        Mosley, Malik Dorsey, Darius Booker, Tyrell Robinson, Kareem Coleman, Rasheed
        Jones, Deandre Fields, Lamont Jenkins"""),
    ("hispanic", "female"): _listed("""
        Alejandra Garcia, Gabriela Martinez, Guadalupe Lopez, Marisol Perez, Juana
        Ramirez, Adriana Flores, Yesenia Gomez, Maribel Morales, Maritza Ortiz, Mayra
        Mendoza, Margarita Alvarez, Liliana Jimenez"""),
    ("hispanic", "male"): _listed("""
        Alejandro Rodriguez, Diego Hernandez, Eduardo Gonzalez, Javier Sanchez,
        Francisco Torres, Fernando Rivera, Guillermo Diaz, Pedro Gutierrez, Rafael
        Chavez, Raul Ruiz, Jorge Castillo, Miguel Vasquez"""),
    ("asian", "female"): _listed("""
        Priya Patel, Anjali Kaur, Divya Sharma, Neha Kumar, Mei Chen, Ying Wang, Xiu
        Liu, Linh Nguyen, Huong Pham, Thuy Huynh, Trang Phan, Ayesha Khan"""),
    ("asian", "male"): _listed("""
        Rahul Shah, Arjun Singh, Sanjay Gupta, Vijay Reddy, Wei Zhang, Jian Huang, Ming
        Wu, Tuan Tran, Minh Le, Huy Truong, Vinh Vo, Syed Ahmed"""),
}

# What masks each pair of ``GENDER``, by its first word; other nouns become "person".
_NEUTRAL = {
    **dict.fromkeys((name for name, _ in _NAMES), "Alex"),
    **dict.fromkeys((title for title, _ in _TITLES), "Mx"),
    **dict(
        _pairs("""
        he/they his/them him/them himself/themself boy/child lad/child father/parent
        dad/parent daddy/parent papa/parent son/child brother/sibling husband/spouse
        boyfriend/partner fiance/partner fiancé/partner groom/spouse widower/spouse
        uncle/relative nephew/relative grandfather/grandparent grandpa/grandparent
        grandson/grandchild stepfather/stepparent stepson/stepchild
        stepbrother/stepsibling godfather/godparent fatherhood/parenthood
        paternity/parental paternal/parental brotherhood/fellowship boyhood/childhood
        manhood/adulthood masculine/gendered fraternity/society schoolboy/pupil
        king/monarch prince/royal emperor/monarch duke/noble baron/noble monk/monastic
        actor/actor waiter/server hero/hero landlord/landlord headmaster/principal
        cowboy/cowhand businessman/businessperson chairman/chair congressman/legislator
        councilman/councillor policeman/officer salesman/salesperson
        spokesman/spokesperson sportsman/athlete cameraman/photographer
        """)
    ),
}
NEUTRAL_OF_GENDER = [_NEUTRAL.get(first, "person") for first, _ in GENDER]

# In another case these are other words: an MS degree, MR imaging, a pass mark.
ONLY_CAPITALISED = frozenset(
    _listed("""
    mr, ms, miss, mark, frank, jack, amber, carol, heather, randy, roger, victor,
    harry, sally, martin, tom, billy, bobby, jimmy
    """)
)

# The plural of these is "... people"; "olds" and "blinds" are other words.
ADJECTIVES = frozenset(
    _listed("""
    transgender, trans, lgbt, lgbtq, straight, nonbinary, latinx, middle eastern,
    chinese, japanese, old, older, young, younger, middle aged, elderly, blind, deaf,
    paralyzed
    """)
)
NO_PLURAL = frozenset(word for pair in _PRONOUNS + _TITLES + _NAMES for word in pair)
IRREGULAR_PLURALS = {
    **dict(_pairs("wife/wives hero/heroes child/children person/people")),
    **dict(_pairs("jewish/jews teenage/teenagers")),
    **{w: w[:-2] + "en" for pair in _NOUNS for w in pair if w.endswith("man")},
}

# These stand beside a name in a greeting or a heading, and are no part of it.
BESIDE_NAMES = _listed("""
    mr, mrs, ms, miss, mx, dr, prof, jr, sr, ii, iii, phd, md, mba, cpa, rn, esq, cv,
    resume, résumé, hi, hey, hello, dear, thanks, regards, sincerely, best, cheers,
    yours, welcome, sorry, congratulations, however, also, then, yes, ok, name
""")

# After "her" or "his", one of these shows that no noun phrase follows.
NOT_POSSESSED = frozenset(
    _listed("""
    a, an, the, this, that, these, those, some, any, no, another, my, your, his, her,
    its, our, their, i, you, he, she, it, we, they, me, him, us, them, something,
    anything, nothing, everything, about, across, after, against, along, among,
    around, as, at, away, because, before, behind, between, by, down, during, for,
    from, in, into, like, of, off, on, onto, out, over, since, through, to, toward,
    towards, under, until, up, upon, with, within, without, and, but, or, nor, so,
    if, than, though, although, unless, whether, while, what, when, where, which, who,
    whom, whose, why, how, am, is, are, was, were, be, been, has, have, had, do, does,
    did, would, could, should, not, again, alone, also, anymore, anyway, either,
    enough, here, there, now, today, tomorrow, yesterday, too, twice, yet
    """)
)
