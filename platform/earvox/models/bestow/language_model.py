"""Bestow's language model: any causal one of transformers', or an Omni's text decoder."""

from typing import Any

import transformers as hf

from earvox.errors import UserError
from earvox.models.checkpoint import Pretrained
from earvox.vocabulary import Vocabulary


class LanguageModel:
    def __init__(self, files: Pretrained) -> None:
        self._files, self._options = files, {}
        self._config = config = files.load(hf.AutoConfig)
        if config.model_type == "qwen2_5_omni":
            text = config.thinker_config.text_config.to_dict()
            del text["model_type"], text["rope_parameters"]["mrope_section"]
            self._config, self._options = (
                hf.Qwen2Config(**text),
                {"key_mapping": {r"^thinker\.": ""}},
            )
        elif type(config) not in hf.MODEL_FOR_CAUSAL_LM_MAPPING or config.is_encoder_decoder:
            raise UserError(f"--llm {files.name} is no causal language model; name one that is")
        tokenizer, text = files.load(hf.AutoTokenizer), self._config.get_text_config()
        self.vocabulary = Vocabulary(tokenizer, tokenizer.eos_token, text.vocab_size)
        self.opening = tokenizer.convert_tokens_to_ids(tokenizer.bos_token or tokenizer.eos_token)
        self.context_tokens = getattr(text, "max_position_embeddings", 2**15)

    def load(self, **options: Any) -> Any:
        options |= self._options
        return self._files.load(hf.AutoModelForCausalLM, config=self._config, **options)
