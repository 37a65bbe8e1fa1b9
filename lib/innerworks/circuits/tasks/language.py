"""The four tasks on English. Their word lists are model-written."""

from random import Random

from innerworks.circuits.tasks.task import Contrast, Item


def _words(text: str) -> list[str]:
    return [word.replace("_", " ") for word in text.split()]


_PEOPLE = _words(
    "students workers runners drivers readers players writers farmers teachers doctors children people men "
    "women boys girls friends parents birds dogs animals kids"
)
_VERBS = _words("study work run walk talk eat sleep learn play sing move travel arrive leave return swim")
_ADJECTIVES_AND_ADVERBS = _words("hard fast early late daily slow quick loud long")

_NOUNS = _words(
    "key book dog cat student teacher doctor farmer pilot author picture letter bottle chair lamp ticket "
    "window flower painting driver officer singer engine bridge garden camera basket coin map toy"
)
_PLACES = _words(
    "cabinet table wall door car house tree river station office school road shelf desk hotel bank"
)
_PREPOSITIONS = _words("on near behind beside by from under")

_WOMEN = _words(
    "Maria Mary Sarah Anna Emma Laura Julia Alice Susan Karen Linda Helen Emily Lisa Rachel Jane Amy Kate "
    "Elizabeth Jennifer Margaret Nancy Barbara Rebecca Lucy Ruth Jessica Catherine Anne Carol"
)
_MEN = _words(
    "John David James Peter Michael Robert Paul Thomas George Daniel Mark Richard William Henry Jack Tom "
    "Andrew Edward Charles Joseph Steven Brian Kevin Frank Matthew Adam Eric Simon Martin Arthur"
)
_CLAUSES = _words(
    "said_that thought_that knew_that admitted_that realized_that promised_that claimed_that decided_that "
    "wrote_that felt_that smiled_because laughed_because left_because cried_because apologized_because "
    "stayed_because explained_that insisted_that"
)

_KINDS = {
    "flower": "roses tulips daisies lilies orchids daffodils violets poppies carnations sunflowers peonies",
    "bird": "sparrows eagles owls crows pigeons parrots robins hawks swans ducks penguins finches",
    "fish": "sharks sardines herrings anchovies guppies minnows eels carps tunas trouts",
    "tree": "oaks pines maples birches willows elms cedars firs spruces poplars redwoods",
    "fruit": "apples bananas oranges pears peaches plums grapes cherries mangoes lemons apricots melons",
    "vegetable": "carrots onions potatoes cabbages turnips radishes leeks beets cucumbers parsnips",
    "insect": "ants bees beetles flies moths wasps butterflies crickets mosquitoes termites grasshoppers",
    "tool": "hammers saws drills wrenches screwdrivers chisels shovels pliers axes rakes",
    "vehicle": "cars trucks buses vans tractors motorcycles taxis jeeps bicycles scooters",
    "furniture": "chairs tables sofas beds desks wardrobes stools benches dressers couches",
    "clothing": "shirts jackets coats dresses skirts sweaters trousers jeans socks blouses",
    "weapon": "swords spears rifles pistols daggers cannons missiles grenades crossbows",
    "dog": "poodles beagles terriers bulldogs collies spaniels retrievers greyhounds huskies pugs",
    "snake": "cobras pythons vipers rattlesnakes boas adders anacondas mambas",
    "boat": "canoes kayaks yachts ferries dinghies barges catamarans gondolas",
    "building": "castles churches temples barns skyscrapers palaces warehouses cottages hotels",
}


def sentence_bracketing(rng: Random, prompt: str = "The result of syntactic parsing for '{}' is") -> Contrast:
    """Bracket a sentence in which one word is either an adverb or an adjective."""
    noun, verb, modifier = rng.choice(_PEOPLE), rng.choice(_VERBS), rng.choice(_ADJECTIVES_AND_ADVERBS)
    parses = f"{noun.capitalize()} ({verb} {modifier}.)", f"({modifier.capitalize()} {noun}) {verb}."
    sentences = (parse.replace("(", "").replace(")", "") for parse in parses)
    x, y = (
        Item(prompt.format(sentence), f" {parse}") for sentence, parse in zip(sentences, parses, strict=True)
    )
    return x, y


def agreement(rng: Random, prompt: str = "The {} {}") -> Contrast:
    """Choose `is` or `are`, across a phrase with another noun."""
    noun, rest = rng.choice(_NOUNS), f"{rng.choice(_PREPOSITIONS)} the {rng.choice(_PLACES)}"
    return Item(prompt.format(noun, rest), " is"), Item(prompt.format(f"{noun}s", rest), " are")


def pronoun(rng: Random, prompt: str = "{name} {verb} {link}") -> Contrast:
    """Choose `she` or `he` after a name."""
    verb, link = rng.choice(_CLAUSES).split()
    x, y = (
        Item(prompt.format(name=rng.choice(names), verb=verb, link=link), answer)
        for names, answer in ((_WOMEN, " she"), (_MEN, " he"))
    )
    return x, y


def hypernym(rng: Random, prompt: str = "{} are a type of") -> Contrast:
    """Name the kind that a thing belongs to."""
    x, y = (
        Item(prompt.format(rng.choice(_words(_KINDS[kind]))).capitalize(), f" {kind}")
        for kind in rng.sample(list(_KINDS), 2)
    )
    return x, y
