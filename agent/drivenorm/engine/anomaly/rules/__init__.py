"""The rules that raise flags, one to a module, and the list of those that each preset applies."""

from drivenorm.engine.anomaly.rules import acute, paper, sustained

DEFAULT_RULES = (sustained.RULE, acute.RULE)
PAPER_RULES = (paper.RULE,)
RULES = (*DEFAULT_RULES, *PAPER_RULES)
