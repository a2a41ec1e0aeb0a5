"""`pull --warm`: alone, and in a Slurm job of two nodes."""

from support.matrix import once_on_disk
from support.page_cache import cached_bytes, drop_from_cache
from support.samples import MIB, PIECE, write_model

pytestmark = once_on_disk  # The imitation drops a file's pages whenever it is opened.


def test_warm_leaves_the_whole_item_in_the_page_cache_and_its_atime_alone(site, large_model):
    weights = site.pull("large") / "model.safetensors"
    drop_from_cache(weights)
    assert site.json("pull", "large")["bytes_warmed"] == cached_bytes(weights) == 0
    accessed = weights.stat().st_atime_ns

    report = site.json("pull", "large", "--warm")

    assert weights.stat().st_atime_ns == accessed
    assert report["bytes_warmed"] == report["bytes_total"]
    # The kernel may already have reclaimed a page or two.
    assert cached_bytes(weights) > 0.99 * weights.stat().st_size


def test_warm_reads_on_every_node_and_stays_within_the_jobs_memory(site, cluster):
    write_model(site.work / "models/sharded", 4 * PIECE, shards=4)
    item = cluster.site.pull("sharded")
    shards = sorted(item.glob("*.safetensors"))
    for shard in shards:
        drop_from_cache(shard)

    result = cluster.stage("pull", "sharded", "--warm", "--json", options="-N2 --mem=32M").wait()

    assert 24 * MIB <= result.json["bytes_warmed"] <= 0.8 * 32 * MIB
    assert all(f"node {n} of the job: warming only 25.6 MiB" in result.err for n in (0, 1))
    assert cached_bytes(shards[0]) == shards[0].stat().st_size
    assert cached_bytes(shards[2]) == cached_bytes(shards[3]) == 0


def test_a_dry_run_warms_nothing_and_a_remote_cannot_be_warmed(site, large_model):
    weights = site.pull("large") / "model.safetensors"
    drop_from_cache(weights)

    site.run("pull", "large", "--warm", "--dry-run")

    assert cached_bytes(weights) == 0
    assert "remote" in site.run("pull", "large", "--warm", "--to", "localhost:/x", code=2).err
