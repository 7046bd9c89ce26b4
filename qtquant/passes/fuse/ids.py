"""Arithmetic on ids, in a form that Micro runs."""

from qtquant.graph import DType, Node, Op
from qtquant.graph.pattern import Const, NodeOf, Value
from qtquant.passes.fuse.rewrite import Site, rewrite


@rewrite(
    lambda fuse: fuse.arithmetic,
    "Wrap negative ids without a select",
    NodeOf(
        "select",
        (Op.SELECT, Op.SELECT_V2),
        Value("is_negative"),
        NodeOf("add", Op.ADD, Value("added_to"), Const("rows"), either_order=True),
        Value("ids"),
    ),
)
def wrap_without_select(site: Site) -> None:
    """Keras 3 puts `where(ids < 0, ids + rows, ids)` before each embedding, and Micro cannot select int32 values."""
    editor, select, add = site.editor, site.node("select"), site.node("add")
    ids, is_negative, rows = site.tensor("ids"), site.tensor("is_negative"), site.tensor("rows")
    # Only LiteRT's profile lists no kernels.
    site.require(site.settings.target.kernels and ids.dtype is DType.INT32)
    site.require(site.tensor("added_to").name == ids.name and is_negative.shape == ids.shape and rows.size == 1)
    site.require_no_activation(add)
    site.require_private(add)
    site.require_fusable()

    flag, offset = editor.add_like(ids.name, "flag", data=None), editor.add_like(ids.name, "offset", data=None)
    editor.remove_node(add)
    editor.add_node(Node(flag, Op.CAST, (is_negative.name,), (flag,), origins=select.origins))
    editor.add_node(Node(offset, Op.MUL, (flag, rows.name), (offset,), origins=add.origins))
    site.replace(select, Op.ADD, (ids.name, offset))
