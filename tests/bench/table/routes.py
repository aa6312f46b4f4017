"""Prints the generated full tables of scripts/compare, a prefix a line, for table-bench."""

import random

from bench import prefixes

for family in (4, 6):
    for prefix in prefixes.generated(family, random.Random(1)):
        print(prefixes.text(family, *prefix))
