"""Text as samples: files of sentences, and the ids and masks that a tokenizer makes of them."""
