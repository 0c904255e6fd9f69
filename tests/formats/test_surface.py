from context_mode.context.compaction import Compaction
from context_mode.context.steering import Edit
from context_mode.storage.codec import decode
from tests.formats import story, surface


def test_the_flags_keys_routes_fields_headers_metrics_and_class_of_every_release_remain(tmp_path):
    released = {line for file in story.FOLDER.glob("surface-*.txt") for line in file.read_text().splitlines()}
    assert len(released) > 1000
    assert sorted(released - surface.offered(tmp_path)) == []


def test_a_first_release_correction_does_not_claim_the_whole_summary_as_the_operators():
    stored = (
        b'{"id":"tour:1","time":1,"length":9,"prefix":"p","action":"summary","text":"Goal: a tour\\nIt is on Friday."}'
    )
    note = decode(Edit, stored).note
    assert "corrected the summary" in note
    assert "Goal" not in note
    assert "Friday" in Edit("tour:2", 2, 9, "p", "summary", "It is on Friday.", Compaction(), turn=5).note
