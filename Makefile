PREFIX ?= /usr/local
CLIENT = corvid-ssh corvid-broker corvid-admin
# Not target/release, where any other release build leaves a gate that has the `client` feature.
SHIPPED ?= target/shipped

.PHONY: build gate install packages demo test bench deps

build: gate
	cargo build --release --locked $(addprefix --bin ,$(CLIENT))
	install -D -t $(SHIPPED) $(addprefix target/release/,$(CLIENT))

# A build of its own, so that no SSH, async, MCP or HTTP crate is so much as compiled for it.
gate:
	scripts/packages.sh build
	cargo build --release --locked --no-default-features --bin corvid-gate
	install -D -t $(SHIPPED) target/release/corvid-gate

# Run `make build` first, as yourself.
install:
	install -D -t $(DESTDIR)$(PREFIX)/bin $(addprefix $(SHIPPED)/,$(CLIENT) corvid-gate)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/systemd/user systemd/user/*
	$(SHIPPED)/corvid-admin manuals $(DESTDIR)$(PREFIX)/share

packages: build
	scripts/packages.sh package
	packaging/build.sh $(SHIPPED) target/packages

demo: build
	scripts/packages.sh demo
	scripts/demo.sh $(SHIPPED)

# Each integration test makes namespaces of its own, as root or through sudo.
test: deps
	cargo test --locked

bench: deps
	cargo bench --locked --bench speed -- $(ROWS)

deps:
	scripts/packages.sh build demo package test
	scripts/tools.sh
	tests/lab/image.sh "$$(. /etc/os-release && echo "$$VERSION_CODENAME")" trixie
