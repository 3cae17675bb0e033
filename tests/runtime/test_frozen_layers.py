from builders import labelled_stream, random_model

from edgesnn import Runtime


def test_with_every_layer_frozen_the_readout_learns_as_it_does_alone():
    model = random_model(frozen_layers=(0, 1), readout_only_step=0.2)
    runtimes = [Runtime(model, engine="numpy", learn=learn) for learn in ("all", "readout")]
    for runtime in runtimes:
        runtime.process(*labelled_stream(length=30))
    assert runtimes[0].state().to_bytes() == runtimes[1].state().to_bytes()
