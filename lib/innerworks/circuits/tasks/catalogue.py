"""Every built-in task: the paper's ten, then those that cross calculation with numbers.

Wordings were chosen on SmolLM2-1.7B's competence alone, on pairs of another seed than the study's.
"""

from functools import partial

from innerworks.circuits.tasks import calculations, formulas, language
from innerworks.circuits.tasks.task import Task, Wording, worded

_calculation = partial(Task, group="calculation", ranked=True)
_language = partial(Task, group="language", answer_type="words", numbers="none")

TASKS = {
    "arithmetic": _calculation(
        formulas.arithmetic,
        answer_type="digits",
        numbers="answer",
        second=worded(formulas.arithmetic, "{} ="),
    ),
    "arithmetic_words": _calculation(
        formulas.arithmetic_words,
        answer_type="words",
        numbers="answer",
        second=worded(formulas.arithmetic_words, "What is {}? It is"),
    ),
    "formula_bracketing": _calculation(
        formulas.formula_bracketing,
        answer_type="digits",
        numbers="prompt",
        ranked=False,
        few_shot=formulas.BRACKETING_FEW_SHOT,
        second=formulas.BRACKETING_SECOND,
    ),
    "word_problem": _calculation(
        calculations.word_problem,
        answer_type="digits",
        numbers="answer",
        second=Wording("", (), partial(calculations.word_problem, retold=True)),
    ),
    "spell_out": _language(
        formulas.spell_out, numbers="answer", second=worded(formulas.spell_out, "In words, {} reads")
    ),
    "to_formula": _language(
        formulas.to_formula,
        answer_type="digits",
        numbers="answer",
        second=worded(formulas.to_formula, "In digits, {} is written"),
    ),
    "sentence_bracketing": _language(
        language.sentence_bracketing,
        second=worded(language.sentence_bracketing, "With brackets, the sentence '{}' becomes"),
    ),
    "agreement": _language(language.agreement, second=worded(language.agreement, "I wonder where the {} {}")),
    "pronoun": _language(language.pronoun, second=worded(language.pronoun, "After {name} {verb} it,")),
    "hypernym": _language(language.hypernym, second=worded(language.hypernym, "We count {} as a kind of")),
    "missing_term": _calculation(
        calculations.missing_term,
        answer_type="digits",
        numbers="answer",
        second=worded(calculations.missing_term, "Solve {0} + {x} = {1}. Answer:"),
    ),
    "sign": _calculation(
        calculations.sign,
        answer_type="words",
        numbers="prompt",
        few_shot=Wording("Say whether each difference is positive or negative.", (), calculations.sign),
        instructed=True,
        second=worded(calculations.sign, "The result of {} - {} is", "Each result is positive or negative."),
    ),
    "check_sum": _calculation(
        calculations.check_sum,
        answer_type="words",
        numbers="prompt",
        ranked=False,
        few_shot=Wording("Say whether each equation is true or false.", (), calculations.check_sum),
        instructed=True,
        more_examples=True,
        second=worded(calculations.check_sum, "Is {} + {} equal to {}?", "Answer true or false."),
    ),
    "divisible": _calculation(
        calculations.divisible,
        answer_type="words",
        numbers="prompt",
        ranked=False,
        few_shot=Wording("Answer yes or no.", (), calculations.divisible),
        instructed=True,
        more_examples=True,
        second=worded(calculations.divisible, "{} is a multiple of {}:", "Say yes or no."),
    ),
    "copy_number": _language(
        language.copy_number,
        answer_type="digits",
        numbers="answer",
        second=worded(language.copy_number, "A box holds {} {} and {} {}. How many {}? Answer:"),
    ),
    "recall_number": _language(
        language.recall_number,
        answer_type="digits",
        numbers="answer",
        second=worded(language.recall_number, "Count the {}. Answer:"),
    ),
    "look_up": _language(
        language.look_up,
        numbers="prompt",
        second=worded(language.look_up, "She bought {} {} and {} {}, and then lost all {}"),
    ),
    "same_number": _language(
        language.same_number,
        numbers="prompt",
        second=worded(language.same_number, "{} versus {}:", "Equal or different?"),
    ),
    "name_operator": _language(
        language.name_operator,
        numbers="prompt",
        second=worded(language.name_operator, "{} {} {} is an example of"),
    ),
}
