"""Times one job of huggingface_hub's against the Hub at HF_ENDPOINT, and prints the seconds."""

import sys
import time

from huggingface_hub import get_safetensors_metadata, hf_hub_download

start = time.perf_counter()
if sys.argv[1] == "list":
    get_safetensors_metadata("org/sharded")
else:
    hf_hub_download("org/big", "model.safetensors")
print(time.perf_counter() - start)
