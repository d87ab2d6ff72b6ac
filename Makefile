PREFIX ?= /usr/local
PROGRAMS = corvid-ssh corvid-broker corvid-admin corvid-gate

.PHONY: build install packages demo test bench deps

build:
	scripts/packages.sh build
	cargo build --release --locked

# Run `make build` first, as yourself.
install:
	install -D -t $(DESTDIR)$(PREFIX)/bin $(addprefix target/release/,$(PROGRAMS))
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/systemd/user systemd/user/*
	target/release/corvid-admin manuals $(DESTDIR)$(PREFIX)/share

packages: build
	scripts/packages.sh package
	packaging/build.sh target/release target/packages

demo: build
	scripts/packages.sh demo
	scripts/demo.sh target/release

# Each integration test makes namespaces of its own, as root or through sudo.
test: deps
	cargo test --locked

bench: deps
	cargo bench --locked --bench speed -- $(ROWS)

deps:
	scripts/packages.sh build demo package test
	scripts/tools.sh
	tests/lab/image.sh "$$(. /etc/os-release && echo "$$VERSION_CODENAME")" trixie
