"""A made-up star catalogue in 1,000 Parquet files, one for each tile of the sky."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_ACROSS, _DOWN = 40, 25


def write(folder: Path, stars_per_tile: int) -> Path:
    """Returns a federation file whose table `star` has the tiles as its fragments."""
    random, fragments = np.random.default_rng(0), []
    (folder / "tiles").mkdir(parents=True, exist_ok=True)
    for tile in range(_ACROSS * _DOWN):
        west, east = (360 * step // _ACROSS for step in (tile % _ACROSS, tile % _ACROSS + 1))
        south, north = (round(180 * step / _DOWN - 90, 1) for step in (tile // _ACROSS, tile // _ACROSS + 1))
        stars = {
            "id": np.arange(stars_per_tile) + tile * stars_per_tile,
            "ra": random.uniform(west, east, stars_per_tile),
            "dec": random.uniform(south, north, stars_per_tile),
            "magnitude": random.uniform(5, 22, stars_per_tile),
        }
        pq.write_table(pa.table(stars), folder / "tiles" / f"tile_{tile}.parquet")
        where = f"ra >= {west} AND ra < {east} AND dec >= {south} AND dec < {north}"
        fragments.append(f'  {{ from = "sky.tile_{tile}", where = "{where}", trusted = true }},\n')
    file = folder / "federation.toml"
    file.write_text(f'[sources.sky]\nurl = "tiles"\n\n[tables.star]\nfragments = [\n{"".join(fragments)}]\n')
    return file
