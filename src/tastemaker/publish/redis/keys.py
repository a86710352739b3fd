"""The names of the keys that a publication owns."""

import hashlib
import re
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from tastemaker.errors import UserError
from tastemaker.publish.settings import DEFAULT_KEY, PublishSettings
from tastemaker.publish.text import concat

LEDGERS = "tastemaker:ledger:"


@dataclass(frozen=True)
class Template:
    prefix: str
    placeholder: str
    suffix: str

    def __str__(self) -> str:
        return self.prefix + self.placeholder + self.suffix

    def keys(self, ids: pa.Array) -> pa.Array:
        return concat(self.prefix, ids, self.suffix)

    @property
    def ledger(self) -> str:
        """Where the ids written under this template are recorded. Hashed, so that no app's scan meets it."""
        return LEDGERS + hashlib.sha256(str(self).encode()).hexdigest()[:16]

    @property
    def pattern(self) -> str:
        return f"{re.escape(self.prefix)}.*{re.escape(self.suffix)}"


@dataclass(frozen=True)
class Keys:
    user: Template
    similar: Template
    fallback: str
    unavailable: str

    @classmethod
    def of(cls, settings: PublishSettings) -> Self:
        # Two models published under different keys must not share the others either.
        stem = settings.key.replace("{user_id}", "").strip(":._-")
        home = "tastemaker" if settings.key == DEFAULT_KEY else f"tastemaker:{stem}"
        keys = cls(
            Template(*settings.key.partition("{user_id}")),
            Template(*(settings.similar_key or home + ":similar:{item_id}").partition("{item_id}")),
            settings.fallback_key or f"{home}:fallback",
            settings.unavailable_key or f"{home}:unavailable",
        )
        if keys.fallback == keys.unavailable:
            raise UserError("publish.fallback_key and publish.unavailable_key must differ.")
        return keys

    def clashes(self, template: Template, keys: pa.Array) -> pa.Array:
        """Which keys mean something else, as "recs:fallback" may for a user whose id is "fallback"."""
        other = self.similar if template is self.user else self.user
        taken = [re.escape(key) for key in (self.fallback, self.unavailable)] + [LEDGERS + ".*"]
        if len(other.prefix + other.suffix) >= len(template.prefix + template.suffix):
            taken.append(other.pattern)
        return pc.match_substring_regex(keys, f"(?s)^({'|'.join(taken)})$")

    def refuse_clashes(self, template: Template, keys: pa.Array) -> None:
        if len(clashing := keys.filter(self.clashes(template, keys))):
            raise UserError(
                f"The key '{clashing[0]}', made from '{template}', is also used for something else. "
                "Give publish.key, similar_key, fallback_key and unavailable_key prefixes of their own."
            )
