"""Cut a GGUF model down to its first layers and tokens, to check real weights where a whole file cannot be taken."""

import argparse

import gguf


def cut(source: str, target: str, layers: int, tokens: int) -> None:
    reader = gguf.GGUFReader(source)
    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(target, architecture)
    for key, field in reader.fields.items():
        if key.startswith(f"{architecture}."):
            writer.add_key_value(key, layers if key.endswith(".block_count") else field.contents(), field.types[0])
    for tensor in reader.tensors:
        part, number, *_ = tensor.name.split(".")
        if part != "blk" or int(number) < layers:
            data = tensor.data[:tokens] if part in ("token_embd", "output") else tensor.data
            writer.add_tensor(tensor.name, data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--layers", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=2048)
    cut(**vars(parser.parse_args()))
