"""Run by SGLang's Python: parser_trial.py, which is its first argument, on each chat template that follows.

Each gets a checkpoint whose tokenizer knows no marker. Importing takes half a minute, so they share a process.
The last line is the verdicts as JSON, by the template's name.
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, PreTrainedTokenizerFast

trial = runpy.run_path(sys.argv[1])
letters = Tokenizer(models.BPE({letter: n for n, letter in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
letters.pre_tokenizer, letters.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
found = {}
for path in map(Path, sys.argv[2:]):
    with tempfile.TemporaryDirectory() as folder:
        LlamaConfig(architectures=["LlamaForCausalLM"]).save_pretrained(folder)
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=letters, bos_token="<s>", eos_token="</s>")
        tokenizer.chat_template = path.read_text() or None
        tokenizer.save_pretrained(folder)
        found[path.stem] = {flag: each._asdict() for flag, each in trial["verdicts"]({"model-path": folder}).items()}
print(json.dumps(found))
