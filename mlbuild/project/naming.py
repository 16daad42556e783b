"""Names the networks and Math components of a model, apart from one another."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from mlbuild.lang import constants
from mlbuild.lang.variants import Leaf, Variant


def component_names(leaves: Sequence[Leaf], training: Mapping[str, object]) -> dict[str, str]:
    """By each leaf's path. Instances share a name if they share generics and what they train by."""
    own = [leaf for leaf in leaves if not leaf.is_implied]
    counts = Counter(variant.definition.name for variant in {leaf.variant for leaf in own})
    firsts: dict[Variant, dict[object, str]] = defaultdict(dict)
    for leaf in sorted(own, key=lambda leaf: leaf.path):
        firsts[leaf.variant].setdefault(training.get(leaf.path), leaf.path)
    names = {leaf.path: leaf.path for leaf in leaves}
    for leaf in own:
        parts = [leaf.variant.definition.name]
        if counts[parts[0]] > 1:
            values = map(constants.spell, leaf.variant.scope.values())
            parts += [re.sub(r"[^\w.]", "m", value) for value in values]
        if len(groups := firsts[leaf.variant]) > 1:
            parts.append(groups[training.get(leaf.path)].replace("[", "-").replace("]", ""))
        names[leaf.path] = "-".join(parts)
    return names
