"""The document of `evictions`, with the commands that lift its holds."""

from msgspec.structs import asdict

from scheduler.commands.evictions.due import DueList, EvictionsDocument, evictions_document
from scheduler.commands.page.offers import Offers


class CountdownsDocument(EvictionsDocument):
    doubt: str
    resume_commands: list[str]


def countdowns_document(due_list: DueList, offers: Offers) -> CountdownsDocument:
    entries = due_list.entries()
    document = evictions_document(due_list, entries, due_list.warnings(entries))
    commands = (
        offers.command(["podberth", "resume", f"--namespace={lease.namespace}", f"--scheduler-name={lease.name}"])
        for lease in due_list.holds()
    )
    return CountdownsDocument(**asdict(document), doubt=due_list.doubt(), resume_commands=list(filter(None, commands)))
