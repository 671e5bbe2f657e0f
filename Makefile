# `make` builds build/tensors.so. docs/development.md describes the other targets.

VERSION := 0.2.0
BUILD ?= build
PREFIX ?= /usr/local
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

# Each library's pkg-config name, and its Debian package.
LINKED := libprotobuf-c:libprotobuf-c-dev snappy:libsnappy-dev libisal:libisal-dev \
          libzstd:libzstd-dev yajl:libyajl-dev libzip:libzip-dev libcrypto:libssl-dev
# libcurl and expat are loaded at the first URL that needs them. Their packages bring the libraries.
HEADERS_ONLY := sqlite3:libsqlite3-dev libxxhash:libxxhash-dev libcurl:libcurl4-openssl-dev \
                expat:libexpat1-dev
modules = $(foreach pair,$1,$(firstword $(subst :, ,$(pair))))
packages = $(foreach pair,$1,$(lastword $(subst :, ,$(pair))))
PACKAGES := build-essential pkg-config protobuf-c-compiler sqlite3 \
            python3-pytest python3-numpy python3-pip python3-venv git patchelf locales strace \
            openssl ca-certificates $(call packages,$(LINKED) $(HEADERS_ONLY))

COMMA := ,
SUFFIX := $(if $(filter Darwin,$(shell uname -s)),dylib,so)
NAMING := $(if $(filter so,$(SUFFIX)),-Wl$(COMMA)-soname$(COMMA)tensors.so)
EXTENSION := $(BUILD)/tensors.$(SUFFIX)
SOURCES := $(wildcard ext/*/*.c ext/*/*/*.c)
SCHEMAS := $(patsubst proto/%.proto,$(BUILD)/proto/%.pb-c.c,$(wildcard proto/*.proto))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(SCHEMAS:.c=.o)

# Contraction is off so that sums are the same on every processor.
LANGUAGE = -std=c11 -D_GNU_SOURCE -DXXH_INLINE_ALL -DTENSORS_VERSION='"$(VERSION)"' -pthread \
           -ffp-contract=off -fno-math-errno -Iext -isystem $(BUILD)/proto \
           $(shell $(PKG_CONFIG) --cflags $(call modules,$(LINKED) $(HEADERS_ONLY)))
WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
COMPILE = $(CC) $(LANGUAGE) -fPIC -fvisibility=hidden $(CPPFLAGS) $(CFLAGS)
LIBRARIES = $(shell $(PKG_CONFIG) --libs $(call modules,$(LINKED))) -lm -pthread

.PHONY: all setup libraries demo install uninstall wheel clean
.DELETE_ON_ERROR:
.SECONDARY: $(SCHEMAS)

all: $(EXTENSION)

AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
apt_install = $(AS_ROOT) apt-get update -qq && \
  $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1

setup:
	$(call apt_install,$(PACKAGES))

# In `make -j setup test`, nothing may start before the packages are there.
libraries: | $(filter setup,$(MAKECMDGOALS))
	@missing=; \
	command -v $(PKG_CONFIG) >/dev/null || missing=" pkg-config"; \
	command -v protoc-c >/dev/null || missing="$$missing protobuf-c-compiler"; \
	for pair in $(LINKED) $(HEADERS_ONLY); do \
	  $(PKG_CONFIG) --exists $${pair%:*} 2>/dev/null || missing="$$missing $${pair#*:}"; \
	done; \
	[ -z "$$missing" ] || { echo "Missing:$$missing. Install them, or run 'make setup'." >&2; exit 1; }

$(BUILD)/proto/%.pb-c.c: proto/%.proto | libraries
	@mkdir -p $(@D)
	protoc-c -Iproto --c_out=$(@D) $<

$(BUILD)/proto/%.o: $(BUILD)/proto/%.c $(SCHEMAS)
	$(COMPILE) -c $< -o $@

$(BUILD)/%.o: %.c $(SCHEMAS) Makefile
	@mkdir -p $(@D)
	$(COMPILE) $(WARNINGS) $(TUNING) -MMD -MP -c $< -o $@

# The inner loops are written for the vectoriser.
$(foreach folder,kernel read ops analysis,$(BUILD)/ext/$(folder)/%.o): TUNING := $(if $(filter -O2,$(CFLAGS)),-O3)

$(EXTENSION): $(OBJECTS)
	$(CC) -shared $(NAMING) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

# The demo's tables would be lost among the compiler's commands.
ifneq ($(filter demo,$(MAKECMDGOALS)),)
.SILENT:
endif

demo: $(EXTENSION)
	@cd tests/fixtures/keras3 && sqlite3 -bail -cmd ".load '$(abspath $(BUILD))/tensors'" < $(CURDIR)/sql/demo.sql

LIBDIR ?= $(PREFIX)/lib
RECIPES := $(PREFIX)/share/sqlite-tensors
refresh_loader := $(if $(DESTDIR)$(AS_ROOT),true,! command -v ldconfig >/dev/null || ldconfig)

# `.load tensors` asks the dynamic loader for tensors.so. Its cache takes only files that are named
# lib*, but lists them under their sonames.
install: $(EXTENSION)
	install -d "$(DESTDIR)$(LIBDIR)" "$(DESTDIR)$(RECIPES)"
	install -m 755 $(EXTENSION) "$(DESTDIR)$(LIBDIR)/libtensors.$(SUFFIX)"
	ln -sf libtensors.$(SUFFIX) "$(DESTDIR)$(LIBDIR)/tensors.$(SUFFIX)"
	$(refresh_loader)
	install -m 644 sql/*.sql "$(DESTDIR)$(RECIPES)"

uninstall:
	rm -f "$(DESTDIR)$(LIBDIR)/tensors.$(SUFFIX)" "$(DESTDIR)$(LIBDIR)/libtensors.$(SUFFIX)"
	$(refresh_loader)
	rm -rf "$(DESTDIR)$(RECIPES)"

wheel: $(EXTENSION)
	$(PYTHON) -B ext/python/wheel_backend.py $(EXTENSION)

clean:
	rm -rf $(BUILD)

include tests/checks.mk
-include $(OBJECTS:.o=.d)
