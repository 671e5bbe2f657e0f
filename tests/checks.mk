# The targets that test and measure. docs/development.md describes them.

.PHONY: test test-asan test-tsan test-newest-sqlite test-peers test-browser test-arm64 peers fixtures \
        fuzz coverage bench bench-scale lint format

PYTEST = BUILD=$(BUILD) $(PYTHON) -B -m pytest -q -p no:cacheprovider
PEERS ?= $(HOME)/.cache/sqlite-tensors/peers
BENCH_DATA ?= $(BUILD)/bench
FUZZ_OPTIONS ?= --seconds 300
# A runaway peer must not take the machine down.
CAPPED := timeout 3600 prlimit --data=16000000000

# The tests' own programs, which call the layers below SQL.
programs = $(patsubst tests/c/%.c,$1/%,$(wildcard tests/c/*.c))

test: $(EXTENSION) $(BUILD)/inject $(call programs,$(BUILD))
	$(PYTEST) $(TESTS)

$(BUILD)/inject: tests/faults/inject.c | libraries
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(filter -Werror,$(CFLAGS)) -fno-builtin -rdynamic $< \
	  $(shell $(PKG_CONFIG) --libs sqlite3) -o $@

$(call programs,$(BUILD)): $(BUILD)/%: tests/c/%.c $(filter-out $(BUILD)/ext/sqlite/%,$(OBJECTS))
	$(COMPILE) $(WARNINGS) $^ $(LIBRARIES) -o $@

# These builds also test the portable kernels. With no blocks, ASan sees each arena allocation.
SANITIZED := -O1 -g -Werror -fno-omit-frame-pointer -DTENSORS_PORTABLE
ADDRESSES := $(SANITIZED) -DARENA_LARGEST_BLOCK=0 -fsanitize=address,undefined,float-cast-overflow \
             -fno-sanitize-recover=all
runtime = $$($(CC) -print-file-name=lib$1.so)

# Python itself leaks, so leaks are left to the fuzzer and to test_faults.py. ASan's memmem looks at
# all that is left of a text on each call, which makes a scan of a long header take minutes.
test-asan: $(EXTENSION)
	$(MAKE) BUILD=$(BUILD)/asan CFLAGS="$(ADDRESSES)" all $(call programs,$(BUILD)/asan)
	LD_PRELOAD="$(call runtime,asan) $(call runtime,stdc++)" ASAN_OPTIONS=detect_leaks=0:intercept_memmem=0 \
	  OTHER_BUILD=$(abspath $(BUILD)) $(subst BUILD=$(BUILD),BUILD=$(BUILD)/asan,$(PYTEST)) -s $(TESTS)

# TSan can't see the lock under which libc looks up an unset time zone, as libzip makes it do.
test-tsan:
	$(MAKE) BUILD=$(BUILD)/tsan CFLAGS="$(SANITIZED) -fsanitize=thread"
	setarch -R env TZ=UTC LD_PRELOAD=$(call runtime,tsan) TSAN_OPTIONS=halt_on_error=1 OPENBLAS_NUM_THREADS=1 \
	  $(subst BUILD=$(BUILD),BUILD=$(BUILD)/tsan,$(PYTEST)) -s \
	  -k 'threads or interrupt or chains or larger_than or either_order or flipped_bit_is_never or side_by_side or may_pass_is_retried or until_it_expires or replaced_meanwhile'

coverage:
	$(MAKE) BUILD=$(BUILD)/coverage CFLAGS="-O0 --coverage -DTENSORS_PORTABLE" \
	  all $(BUILD)/coverage/inject $(call programs,$(BUILD)/coverage)
	find $(BUILD)/coverage -name '*.gcda' -delete
	$(subst BUILD=$(BUILD),BUILD=$(BUILD)/coverage,$(PYTEST)) \
	  -k 'not (5_gib or over_its_limit or each_call or unload or may_not or wheel)'
	gcovr --filter ext/ --fail-under-line 90 $(BUILD)/coverage

$(BUILD)/fuzzer: tests/fuzz/fuzz.c $(filter-out $(BUILD)/ext/sqlite/%,$(OBJECTS))
	$(COMPILE) $(WARNINGS) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@

fuzz:
	$(MAKE) BUILD=$(BUILD)/fuzz CC=clang $(BUILD)/fuzz/fuzzer \
	  CFLAGS="$(ADDRESSES) -fsanitize=fuzzer-no-link -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"
	PYTHONPATH=tests $(PYTHON) -B tests/fuzz/run.py $(BUILD)/fuzz/fuzzer $(FUZZ_OPTIONS)

test-arm64: $(EXTENSION)
	+tests/arm64/run $(BUILD)

tensorflow_PACKAGES := python=3.11 tensorflow-cpu=2.19.1 tf-keras safetensors
torch_PACKAGES := python=3.12 pytorch-cpu safetensors gguf onnx ml_dtypes
trainers_PACKAGES := python=3.12 pytorch-cpu safetensors transformers accelerate peft lightning
quantizers_PACKAGES := python=3.10 pytorch-cpu safetensors compressed-tensors=0.14
jax_PACKAGES := python=3.11 orbax-checkpoint=0.11.39 tensorstore=0.1.82 flax jax 'jaxlib=*=cpu*'
ggml_PACKAGES := python=3.12 gguf 'llama.cpp=*=cpu*'
sqlite_PACKAGES := sqlite
minio_PACKAGES := minio-server=2025.01.20
clients_PACKAGES := python=3.12 pandas dask distributed datasette

$(PEERS)/%/conda-meta/history:
	micromamba create -q -y -p $(PEERS)/$* --override-channels -c conda-forge $($*_PACKAGES)

peer = $(foreach name,$1,$(PEERS)/$(name)/conda-meta/history)

# Version 13 crashes on Node 20.
BETTER_SQLITE3 := $(PEERS)/node/node_modules/better-sqlite3/build/Release/better_sqlite3.node

$(BETTER_SQLITE3):
	npm install --prefix $(PEERS)/node --no-audit --no-fund better-sqlite3@12

test-peers: $(EXTENSION) $(BETTER_SQLITE3) $(call peer,tensorflow torch clients trainers minio)
	PEERS=$(PEERS) $(CAPPED) env $(PYTEST) tests/peers $(TESTS)

test-browser: $(EXTENSION)
	$(PYTEST) tests/browser $(TESTS)

test-newest-sqlite: $(EXTENSION) $(BUILD)/inject $(call programs,$(BUILD)) $(call peer,sqlite)
	PATH="$(PEERS)/sqlite/bin:$$PATH" LD_PRELOAD=$(PEERS)/sqlite/lib/libsqlite3.so $(PYTEST) $(TESTS)

fixtures: $(call peer,tensorflow torch trainers jax ggml quantizers)
	$(CAPPED) $(PEERS)/ggml/bin/python -B tests/generate/block_fixtures.py
	$(CAPPED) $(PEERS)/trainers/bin/python -B tests/generate/trainer_fixtures.py
	$(CAPPED) $(PEERS)/trainers/bin/python -B tests/generate/lora_fixtures.py
	$(CAPPED) $(PEERS)/tensorflow/bin/python -B tests/generate/tensorflow_fixtures.py
	$(CAPPED) $(PEERS)/torch/bin/python -B tests/generate/torch_fixtures.py
	$(CAPPED) $(PEERS)/torch/bin/python -B tests/generate/pickle_fixtures.py
	$(CAPPED) $(PEERS)/torch/bin/python -B tests/generate/other_fixtures.py
	$(CAPPED) $(PEERS)/torch/bin/python -B tests/generate/quantized_fixtures.py
	$(CAPPED) $(PEERS)/tensorflow/bin/python -B tests/generate/graph_fixtures.py
	$(CAPPED) $(PEERS)/tensorflow/bin/python -B tests/generate/hdf5_fixtures.py
	$(CAPPED) $(PEERS)/tensorflow/bin/python -B tests/generate/keras_quantized_fixtures.py
	$(CAPPED) $(PEERS)/torch/bin/python -B tests/generate/attribute_fixtures.py
	$(CAPPED) $(PEERS)/torch/bin/python -B tests/generate/role_fixtures.py
	$(CAPPED) $(PEERS)/jax/bin/python -B tests/generate/flax_fixtures.py
	$(CAPPED) $(PEERS)/tensorflow/bin/python -B tests/generate/tflite_fixtures.py
	$(CAPPED) $(PEERS)/torch/bin/python -B tests/generate/distributed_fixtures.py
	$(CAPPED) $(PEERS)/jax/bin/python -B tests/generate/orbax_fixtures.py
	$(CAPPED) $(PEERS)/quantizers/bin/python -B tests/generate/scheme_fixtures.py
	$(CAPPED) $(PEERS)/torch/bin/python -B tests/generate/share_fixtures.py
	$(CAPPED) $(PEERS)/tensorflow/bin/python -B tests/generate/constant_fixtures.py

bench: $(EXTENSION) $(call peer,tensorflow torch jax trainers)
	status=0; for script in run remote; do \
	  PYTHONPATH=tests $(CAPPED) $(PYTHON) -B tests/bench/$$script.py $(BUILD)/tensors $(PEERS) $(BENCH_DATA) || status=1; \
	done; exit $$status

bench-scale: $(EXTENSION)
	BUILD=$(BUILD) PYTHONPATH=tests $(CAPPED) $(PYTHON) -B tests/bench/scale.py

C_FILES := $(wildcard ext/*/*.[ch] ext/*/*/*.[ch] tests/*/*.c)

lint: $(SCHEMAS)
	clang-format --dry-run --Werror $(C_FILES)
	printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P 2 -I FILE clang-tidy --quiet FILE -- $(LANGUAGE) $(WARNINGS)
	flake8
	mypy --cache-dir $(BUILD)/mypy ext/python docs/*.py

format:
	clang-format -i $(C_FILES)
