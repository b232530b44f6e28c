"""Work over several GPUs, with torch.distributed. Importing this package imports PyTorch."""

__all__: list[str] = []
