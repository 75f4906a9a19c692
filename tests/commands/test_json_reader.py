import io
import json

import pytest

from sweeper.commands.apply.json_reader import JsonReader

DOCUMENT = {"a": [-1.5e30, 12345, "\U0001f600]," * 20, {"b": [None, True]}, [], "x" * 100], "": [], "c": [0]}


class Trickle(io.StringIO):
    def __init__(self, text, step):
        super().__init__(text)
        self.step = step

    def read(self, size):
        return super().read(self.step)


def read(reader):
    document = {key: list(reader.elements()) for key in reader.members()}
    reader.end()
    return document


@pytest.mark.parametrize("indent", [None, 3])
def test_a_document_is_the_same_wherever_its_chunks_end(indent):
    text = json.dumps(DOCUMENT, indent=indent)
    assert all(read(JsonReader(Trickle(text, step))) == DOCUMENT for step in range(1, len(text) + 1))


def test_no_part_of_a_document_passes_for_a_whole_one():
    text = json.dumps(DOCUMENT)
    for end in range(len(text)):
        with pytest.raises(ValueError, match=r"(?i)expect|unterminated|invalid"):
            read(JsonReader(Trickle(text[:end], 50)))


@pytest.mark.parametrize("wrong", ["1,]}", "1 2]}", "1]} x", "1],}", "1], 2: []}", '"a\n"]}', "1}", '1], "b" []}'])
@pytest.mark.parametrize("step", [7, 1000])
def test_a_fault_has_its_line(wrong, step):
    reader = JsonReader(Trickle('{"a": [\n' + "0,\n" * 40 + wrong + "\n" * 40, step))
    with pytest.raises(ValueError, match=r"(?i)expect|invalid"):
        read(reader)
    assert reader.line == 42
