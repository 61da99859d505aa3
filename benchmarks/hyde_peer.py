"""FastHyDe from hyde-images, at the best of the settings tried. It needs `make peers`."""


def fasthyde(noisy):
    import hyde
    import torch

    options = {"noise_type": "additive", "iid": True, "k_subspace": 10, "normalize": False}
    return hyde.FastHyDe()(torch.tensor(noisy), **options).numpy()
