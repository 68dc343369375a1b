"""The rules that raise flags, one to a module, and the list of those that each preset applies."""

from drivenorm.engine.anomaly.rules import acute, impact, paper, sustained

DEFAULT_RULES = (sustained.RULE, impact.RULE, acute.RULE)  # in the order in which they judge
PAPER_RULES = (paper.RULE,)
RULES = (*DEFAULT_RULES, *PAPER_RULES)
