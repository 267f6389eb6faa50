"""Two rules for the source that no linter holds."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import liftcheck


def test_no_package_and_its_own_module_import_each_other():
    """import-linter finds circles only among siblings."""
    graph = grimp.build_graph("liftcheck", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    assert set(TopologicalSorter(imports).static_order()) == graph.modules


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for file in Path(liftcheck.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ClassDef)
    )

    assert [name for name, classes in names.items() if classes > 1] == []
