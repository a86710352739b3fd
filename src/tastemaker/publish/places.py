"""Publishing for a model folder, which remembers every place so that later changes can reach them all."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from tastemaker.data.ids import Id
from tastemaker.errors import UserError
from tastemaker.publish.batches import without_owners
from tastemaker.publish.destinations import open_destination
from tastemaker.publish.files import replacing
from tastemaker.publish.locks import file_locked
from tastemaker.publish.publication import Destination, Publication, Tally
from tastemaker.publish.settings import PublishSettings
from tastemaker.publish.urls import HIDDEN, without_password

FORMAT = 1
RECORD = "published.json"


class Places:
    def __init__(self, folder: Path, current: PublishSettings | None = None) -> None:
        """`current` is where to publish. It also lends its password, which the record never holds."""
        self._record, self._current = folder / RECORD, current or PublishSettings()

    def publish(self, publication: Publication, erased: Sequence[Id] = ()) -> list[Tally]:
        """Publish to the current place, leaving out the lists of `erased` users."""
        destination = open_destination(self._current)
        batches = without_owners(publication.users, erased)
        first = next((batch for batch in batches if len(batch)), None)
        if first is None:
            raise UserError(
                "No user has anything to be recommended, so nothing was published or removed. "
                "Check the rules, and that some items are available."
            )

        def users() -> Iterator[pa.RecordBatch]:
            self._remember()  # By now the destination has answered, and holds no new list yet.
            yield first
            yield from batches

        if publication.shares:
            self._remember()
        lists = pa.RecordBatchReader.from_batches(publication.users.schema, users())
        return destination.publish(replace(publication, users=lists))

    def erase(self, users: Sequence[Id]) -> list[str]:
        """Remove users' lists from every place published to. Returns the places."""
        return self._everywhere(lambda destination: destination.erase(users))

    def set_available(self, items: Sequence[Id], available: bool) -> list[str]:
        """Update the set of unavailable items in every place published to. Returns the places."""
        return self._everywhere(lambda destination: destination.set_available(items, available))

    def _everywhere(self, change: Callable[[Destination], None]) -> list[str]:
        """One place's failure does not spare the others."""
        places, problems = self._read(), []
        for place in places:
            try:
                change(open_destination(self._with_password(place)))
            except UserError as error:
                problems.append(str(error))
        if problems:
            problems.append(f"Try again; or, if a place is gone for good, take it out of {self._record}.")
            raise UserError("\n".join(problems))
        return [_address(place) for place in places]

    def _with_password(self, place: PublishSettings) -> PublishSettings:
        if _address(place) == _address(self._current):
            return place.model_copy(update={"to": self._current.to})
        if HIDDEN in (place.to or ""):
            raise UserError(
                f"The password of {place.to} was not stored. Set publish.to to that URL, or write "
                f"${{NAME}} for {HIDDEN} in {self._record} and put the password in that environment variable."
            )
        return place

    def _remember(self) -> None:
        storable = without_password(_absolute(self._current.to or ""), keep_variables=True)
        current = self._current.model_copy(update={"to": storable})
        with file_locked(self._record, current.wait_seconds):
            known = self._read()
            places = {(_address(place), place.key, place.table): place for place in [*known, current]}
            if list(places.values()) != known:
                entries = [place.model_dump(exclude_defaults=True) for place in places.values()]
                with replacing(self._record) as draft:
                    draft.write_text(json.dumps({"format": FORMAT, "places": entries}, indent=2))

    def _read(self) -> list[PublishSettings]:
        if not self._record.exists():
            return []
        try:
            record = json.loads(self._record.read_bytes())
        except ValueError as error:
            raise UserError(f"{self._record} is not valid JSON: {error}") from None
        if record["format"] > FORMAT:
            raise UserError(f"A newer Tastemaker wrote {self._record}. Upgrade this one to use it.")
        return [PublishSettings.parse(place, str(self._record)) for place in record["places"]]


def _address(place: PublishSettings) -> str:
    return without_password(_absolute(place.to or ""))


def _absolute(to: str) -> str:
    """The same file, from whichever folder the next command runs in."""
    path = to.removeprefix("sqlite:///")
    if "://" in path or path.startswith("${"):
        return to
    return to.removesuffix(path) + str(Path(path).absolute())
