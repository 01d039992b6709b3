"""What `plait check` has to say about `[links]`."""

from collections.abc import Iterator

from plait import errors
from plait.algebra.tables import fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.pipeline.classes import Classes
from plait.unify.concepts.graph import Graph
from plait.unify.concepts.holdings import Site, hidden
from plait.unify.concepts.references import ForeignKey
from plait.unify.concepts.review import Remark, Trial
from plait.unify.references import References


def review_links(catalog: Catalog, graph: Graph, cancellation: Cancellation) -> Iterator[Remark]:
    """A link without a fault gets a remark without a text."""
    references = References(catalog.links, Classes(catalog, cancellation))
    for link in catalog.links:
        try:
            references.declared(link)
        except errors.Error as error:
            yield Remark(str(error), subject=f"link {link}")
        else:
            yield Remark(str(graph.linked.left_out.get(link, "")), is_error=False, subject=f"link {link}")


def link_trials(graph: Graph) -> Iterator[Trial]:
    """A conceptual query takes a link for a many-to-one step, which only a key guarantees."""
    for owner, keys in graph.linked.keys.items():
        yield from (_repeated(owner.site, key) for key in keys if not _is_key(key) and owner.site.query is None)


def _is_key(key: ForeignKey) -> bool:
    own = key.target.site.key
    return bool(own) and set(key.referenced).issuperset(map(fold, own))


def _repeated(owner: Site, key: ForeignKey) -> Trial:
    target = key.target.site
    columns = [target.read(hidden(each))[0] for each in key.referenced]
    listed, present = ", ".join(columns), " AND ".join(f"{each} IS NOT NULL" for each in columns)
    return (
        f"SELECT concat_ws(', ', {listed}) FROM {target.sql} WHERE {present} "
        f"GROUP BY {listed} HAVING count(*) > 1 LIMIT 1",
        lambda value: (
            f'The link "{key.role}" of {owner} finds several rows of {target} for {value}, '
            "so a conceptual query that follows it counts an object more than once."
        ),
    )
