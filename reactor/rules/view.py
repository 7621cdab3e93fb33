"""What subscribers see of one truth: canonical values and their fingerprints."""

from reactor.core.jsonvalue import Json, Object, fingerprint
from reactor.core.merkle import Collection
from reactor.core.plan import ATOMIC
from reactor.core.records import Patch
from reactor.rules.canonical import Canonicalizer


class View:
    __slots__ = ("collections", "fields", "fingerprints")

    def __init__(self) -> None:
        self.fields: Object = {}
        self.collections: dict[str, Collection] = {}
        self.fingerprints: dict[str, str] = {}

    def apply(self, patch: Patch, canonical: Canonicalizer, *, whole: bool = False) -> dict[str, list[str]]:
        """Follows a patch, which if `whole` lists every item. Returns the facets and keys that moved."""
        self.fields = canonical.fields(patch.fields)
        held = self.collections
        self.collections = {f: held.get(f) or Collection() for f in patch.put if canonical.counts(f)}
        keys = {facet: list(held[facet].values) for facet in held.keys() - self.collections.keys()}
        for facet, collection in self.collections.items():
            gone = collection.values.keys() - patch.put[facet].keys() if whole else patch.drop.get(facet, ())
            keys[facet] = [key for key in gone if collection.drop(key)]
            for key, item in patch.put[facet].items():
                value = canonical.item(facet, item)
                if collection.put(key, value, fingerprint(value)):
                    keys[facet].append(key)
        roots = {facet: collection.root() for facet, collection in self.collections.items()}
        before, now = self.fingerprints, {name: fingerprint(value) for name, value in self.fields.items()}
        now |= roots
        now[ATOMIC] = fingerprint(self.fields | {facet: {"@root": root} for facet, root in roots.items()})
        self.fingerprints = now
        return {f: sorted(keys.get(f, ())) for f in before.keys() | now.keys() if before.get(f) != now.get(f)}

    def value(self, facet: str) -> Json:
        """A facet as it is now. Later patches leave it as it is."""
        if facet == ATOMIC:
            return self.fields | {name: dict(items.values) for name, items in self.collections.items()}
        return dict(self.collections[facet].values) if facet in self.collections else self.fields.get(facet)
