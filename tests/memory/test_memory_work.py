"""The work of a query, in SQLite's instructions, as the benchmark counts it."""

from benchmarks.memory import QUERIES, filled, work


async def test_a_query_does_no_more_work_in_a_larger_memory(tmp_path):
    small, large = [await filled(tmp_path / str(size), size) for size in (100, 2000)]
    for name, query in QUERIES.items():
        assert 0 < work(large, query) <= 1.2 * work(small, query), name
