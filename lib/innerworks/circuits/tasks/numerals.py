"""Tasks that handle numbers without calculating. Their facts and word lists are model-written."""

from random import Random

from innerworks.circuits.tasks.task import Contrast, Item
from innerworks.circuits.tasks.word_problems import THINGS

_DIGITS = range(1, 10)
_COUNTED = {
    1: "wheels on a unicycle, horns on a unicorn, eyes on a cyclops, noses on a face, tails on a dog, "
    "moons of the Earth, hearts in a human, heads on a horse, stems on a rose, cents in a penny",
    2: "wheels on a bicycle, wings on a bird, eyes on a face, ears on a cat, legs on a chicken, "
    "shoes in a pair, people in a couple, singers in a duet, lungs in a human, hands on a person, "
    "horns on a bull, poles on a magnet, sides of a coin, halves in a whole, weeks in a fortnight, "
    "pints in a quart, legs on a duck, wings on a bat",
    3: "sides of a triangle, corners of a triangle, wheels on a tricycle, legs on a tripod, "
    "players in a trio, books in a trilogy, feet in a yard, months in a quarter, angles in a triangle, "
    "lines in a haiku, events in a triathlon, dimensions of a cube, thirds in a whole",
    4: "sides of a square, corners of a square, wheels on a car, legs on a dog, legs on a horse, "
    "seasons in a year, players in a quartet, quarts in a gallon, suits in a deck, legs on a table, "
    "sides of a rectangle, strings on a violin, quarters in a dollar, paws on a cat, legs on a cow",
    5: "fingers on a hand, toes on a foot, sides of a pentagon, corners of a pentagon, cents in a nickel, "
    "players in a quintet, arms on a starfish, points on a star, vowels in the alphabet, lines in a limerick",
    6: "sides of a hexagon, corners of a hexagon, legs on an insect, legs on an ant, faces on a cube, "
    "strings on a guitar, faces on a die, legs on a bee, legs on a beetle, legs on a fly",
    7: "days in a week, colors in a rainbow, sides of a heptagon, continents on the Earth, "
    "nights in a week, notes in a scale",
    8: "legs on a spider, arms on an octopus, sides of an octagon, bits in a byte, corners of a cube, "
    "pints in a gallon, ounces in a cup, corners of an octagon, legs on a scorpion",
    9: "sides of a nonagon, innings in a game",
}
FACTS = [(what, number) for number, text in _COUNTED.items() for what in text.split(", ")]


def copy_number(rng: Random, prompt: str = "We have {} {} and {} {}. The number of {} is") -> Contrast:
    """Copy the count of one of two things. The prompts differ in that count."""
    things, (other, *counts), asked = rng.sample(THINGS, 2), rng.sample(range(2, 10), 3), rng.randrange(2)

    def item(count: int) -> Item:
        first, second = (other, count) if asked else (count, other)
        return Item(prompt.format(first, things[0], second, things[1], things[asked]), f" {count}")

    return item(counts[0]), item(counts[1])


def recall_number(rng: Random, prompt: str = "The number of {} is") -> Contrast:
    """Recall a count that everyone knows."""
    while True:
        x, y = (Item(prompt.format(what), f" {number}") for what, number in rng.sample(FACTS, 2))
        if x.answer != y.answer:
            return x, y


def look_up(rng: Random, prompt: str = "We have {} {} and {} {}. So there are {}") -> Contrast:
    """Name the thing of which there are so many. The prompts differ in the number that is asked."""
    things, counts = rng.sample(THINGS, 2), rng.sample(range(2, 10), 2)
    x, y = (
        Item(prompt.format(counts[0], things[0], counts[1], things[1], count), f" {thing}")
        for count, thing in zip(counts, things, strict=True)
    )
    return x, y


def same_number(rng: Random, prompt: str = "The numbers {} and {} are") -> Contrast:
    """Say whether a number is written twice."""
    first, other = rng.sample(range(10, 100), 2)
    return Item(prompt.format(first, other), " different"), Item(prompt.format(first, first), " equal")


def name_operator(rng: Random, prompt: str = "The operation in '{} {} {}' is") -> Contrast:
    """Name the operation that a formula shows."""
    a, b = rng.choice(range(1, 30)), rng.choice(_DIGITS)
    names = {"+": "addition", "-": "subtraction", "*": "multiplication"}
    x, y = (
        Item(prompt.format(a, operator, b), f" {names[operator]}") for operator in rng.sample(list(names), 2)
    )
    return x, y
