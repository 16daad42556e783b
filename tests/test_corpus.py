"""EMADL2CPP's own test files, read where they lie."""

import tracemalloc

from support.tools import corpus


def test_vgg16_has_the_parameters_of_its_paper_and_describing_it_makes_no_weights(project):
    tracemalloc.start()
    run = project.build("describe", "-m", corpus() / "models", "-r", "VGG16")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert run.network["parameters"] == 138_357_544
    assert peak < 138_357_544 / 2
    assert list(project.folder.iterdir()) == []
