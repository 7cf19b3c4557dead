"""The import graph. pyproject.toml holds the contract on the layers."""

from graphlib import TopologicalSorter

import grimp


def test_import_graph_has_no_cycle():
    """grimp also counts imports inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph("v2x_sim", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # a CycleError lists the modules
    assert order.index("v2x_sim.core.jit_struct") < order.index("v2x_sim.policies.parameters")
