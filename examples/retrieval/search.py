"""Searches text by late interaction: a pretrained encoder, then rd.ops.maxsim.

    python search.py --query "why is the sky blue" notes/*.txt

Each paragraph of the files is a passage. It needs PyTorch, transformers, tqdm and SciPy.
"""

import argparse
import re
import string
import sys
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open
from scipy.cluster.vq import kmeans2
from tqdm import tqdm

import raddle as rd

QUERIES = ["why does dough get bigger", "how do animals navigate at night", "what causes tides"]
QUERY_TOKENS, PASSAGE_TOKENS = 32, 220
# Passages that are encoded at once.
BATCH = 16
# Passages that one launch scores. The emulator is slow, so it takes few and shows its progress.
SCORED = {"cuda": 2**20, "cpu": 64}
# Compressed scores choose this many candidates for each result.
OVERSAMPLING = 4


class Encoder:
    """Gives a unit vector for each token. A ColBERT checkpoint is used as it was trained."""

    def __init__(self, name: str, device: str) -> None:
        transformers.logging.set_verbosity_error()
        self.model: Any = transformers.AutoModel.from_pretrained(name).to(device)
        self.model.eval().requires_grad_(False)
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        self.device, self.projection = device, None
        path = transformers.utils.cached_file(name, "model.safetensors")
        with safe_open(str(path), "pt") as weights:
            if "linear.weight" in weights.keys():  # noqa: SIM118
                self.projection = weights.get_tensor("linear.weight").to(device)
        marks = self.tokenizer(list(string.punctuation), add_special_tokens=False).input_ids
        self.punctuation = torch.tensor([ids[0] for ids in marks if ids], device=device)

    def _embed(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        vectors = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
        if self.projection is not None:
            vectors = vectors @ self.projection.T
        return torch.nn.functional.normalize(vectors, dim=-1).half()

    def _tokenize(self, texts: Sequence[str], marker: str, **options: Any) -> Any:
        """ColBERT tells queries from passages by the second token."""
        is_marked = self.projection is not None
        batch = self.tokenizer(
            [". " * is_marked + text for text in texts],
            truncation=True,
            return_tensors="pt",
            **options,
        ).to(self.device)
        if is_marked:
            batch.input_ids[:, 1] = self.tokenizer.convert_tokens_to_ids(marker)
        return batch.input_ids, batch.attention_mask

    def encode_queries(self, texts: Sequence[str]) -> torch.Tensor:
        ids, mask = self._tokenize(
            texts, "[unused0]", padding="max_length", max_length=QUERY_TOKENS
        )
        if self.projection is None:
            return self._embed(ids, mask) * mask[..., None]  # a token of zeros adds nothing
        # ColBERT expands a query with what it makes of [MASK] tokens.
        return self._embed(ids.masked_fill(mask == 0, self.tokenizer.mask_token_id), mask)

    def encode_passages(self, texts: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
        """The packed form: all tokens end to end, and the offset of each passage."""
        tokens, lengths = [], [0]
        with tqdm(total=len(texts), desc="encoding", unit="passage") as progress:
            for start in range(0, len(texts), BATCH):
                batch = texts[start : start + BATCH]
                ids, mask = self._tokenize(
                    batch, "[unused1]", padding=True, max_length=PASSAGE_TOKENS
                )
                kept = mask.bool() & ~torch.isin(ids, self.punctuation)
                tokens.append(self._embed(ids, mask)[kept])
                lengths += kept.sum(1).tolist()
                progress.update(len(batch))
        return torch.cat(tokens), torch.tensor(lengths, device=self.device).cumsum(0)


def train_codebook(tokens: torch.Tensor, width: int = 8) -> torch.Tensor:
    """k-means on each part of a sample of the tokens."""
    sample = tokens[:: max(len(tokens) // 20_000, 1)].float().cpu()
    centroids, size = [], min(256, len(sample))
    with warnings.catch_warnings(action="ignore"):  # a cluster may be empty
        for part in tqdm(sample.split(width, 1), desc="training the codebook", unit="part"):
            centroids.append(torch.tensor(kmeans2(part.numpy(), size, minit="points", seed=0)[0]))
    return torch.stack(centroids).to(tokens)


def search(
    q: torch.Tensor, tokens: torch.Tensor, offsets: torch.Tensor, k: int, compress: bool
) -> Any:
    """The scores and the numbers of each query's best `k` passages."""
    count, step = len(offsets) - 1, SCORED[q.device.type]
    call: Any = rd.ops.maxsim
    documents: tuple[Any, ...] = (tokens,)
    if compress:
        codebook = train_codebook(tokens)
        call, documents = rd.ops.maxsim_pq, (rd.ops.pq_encode(tokens, codebook), codebook)

    scores = torch.empty(len(q), count, device=q.device)
    with tqdm(total=count, desc="scoring", unit="passage") as progress:
        for start in range(0, count, step):
            own = scores[:, start : start + step]
            call(q, *documents, offsets=offsets[start : start + step + 1], out=own)
            progress.update(own.shape[1])
    if not compress:
        return rd.ops.topk(scores, k)

    _, candidates = rd.ops.topk(scores, min(OVERSAMPLING * k, count))
    best, places = rd.ops.topk(rd.ops.maxsim(q, tokens, offsets=offsets, candidates=candidates), k)
    return best, candidates.gather(1, places.long())


def read_passages(files: Sequence[Path]) -> list[str]:
    texts = (file.read_text(encoding="utf-8", errors="replace") for file in files)
    paragraphs = (each.split() for text in texts for each in re.split(r"\n\s*\n", text))
    # The encoder reads only so many tokens, of which a word has one or two.
    words = PASSAGE_TOKENS // 2
    return [" ".join(p[i : i + words]) for p in paragraphs for i in range(0, len(p), words)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("files", nargs="*", type=Path, default=[Path(__file__).with_name("passages.txt")])
    add("--query", action="append", help="may be repeated")
    add("--model", default="colbert-ir/colbertv2.0", help="a name on Hugging Face, or a folder")
    add("--top", type=int, default=3, help="results for each query")
    add("--pq", action="store_true", help="search compressed passages, and rerank the best")
    args = parser.parse_args()
    if args.top < 1:
        parser.error("--top must be 1 or more")

    try:
        passages, queries = read_passages(args.files), args.query or QUERIES
    except OSError as error:
        sys.exit(f"error: {error}")
    if not passages:
        sys.exit("error: the files hold no text")
    print(f"loading {args.model}", file=sys.stderr)
    try:
        encoder = Encoder(args.model, "cuda" if torch.cuda.is_available() else "cpu")
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot load the model {args.model}: {error}")
    if encoder.projection is None:
        print("this model has no ColBERT projection, so its own vectors are used", file=sys.stderr)

    q, (tokens, offsets) = encoder.encode_queries(queries), encoder.encode_passages(passages)
    scores, found = search(q, tokens, offsets, min(args.top, len(passages)), args.pq)
    for query, own, numbers in zip(queries, scores.tolist(), found.tolist(), strict=True):
        print(f"\n{query}")
        for score, number in zip(own, numbers, strict=True):
            print(f"  {score:6.2f}  {textwrap.shorten(passages[number], 90, placeholder='...')}")


if __name__ == "__main__":
    main()
