"""Deletes items for good."""

from sweeper.core.verbs import Verb
from sweeper.stores.files.actions.base import ItemAction


class Delete(ItemAction):
    verb = Verb.DELETE


ACTION = Delete
