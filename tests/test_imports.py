from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("engine", "dashboard", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "engine.reporting.report" in imports["engine.api"]  # imports inside functions count
    TopologicalSorter(imports).prepare()  # raises CycleError, which lists the cycle
