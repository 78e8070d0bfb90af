# `make install` and `uninstall` (PREFIX, DESTDIR), `make deb` and `make check-units`.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
# The configuration goes in /etc for the prefixes /usr and /usr/local, and in PREFIX/etc otherwise.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),,$(PREFIX))/etc

UNITS := sse-broker.service sse-broker.socket sse-broker-admin.socket
INSTALLED_CONFIG = $(DESTDIR)$(SYSCONFDIR)/sse-broker/broker.json
# The highest exposure score that `systemd-analyze security` may give the service, times ten.
MAX_EXPOSURE := 20

# Calls $(1) with the source, the destination and the mode of each file except the configuration.
define each_installed_file
$(foreach program,sse-broker ssectl,$(call $(1),$(OUT)/$(program),$(BINDIR)/$(program),755))
$(foreach unit,$(UNITS),$(call $(1),systemd/$(unit),$(UNITDIR)/$(unit),644))
$(call $(1),systemd/sse-broker.sysusers,$(SYSUSERSDIR)/sse-broker.conf,644)
$(foreach page,$(notdir $(wildcard man/*.[158])), \
	$(call $(1),man/$(page),$(DATADIR)/man/man$(subst .,,$(suffix $(page)))/$(page),644))
$(foreach program,sse-broker ssectl, \
	$(call $(1),share/ssectl.bash,$(DATADIR)/bash-completion/completions/$(program),644))
$(call $(1),share/broker.schema.json,$(DATADIR)/sse-broker/broker.schema.json,644)
$(call $(1),share/openapi.json,$(DATADIR)/sse-broker/openapi.json,644)
$(call $(1),share/alerts.yml,$(DATADIR)/sse-broker/alerts.yml,644)
$(call $(1),share/grafana-dashboard.json,$(DATADIR)/sse-broker/grafana-dashboard.json,644)
$(foreach page,README.md $(wildcard docs/*.md docs/*/*), \
	$(call $(1),$(page),$(DATADIR)/doc/sse-broker/$(page),644))
endef

define install_file
install -D -m $(3) $(1) "$(DESTDIR)$(2)"

endef

define remove_file
rm -f "$(DESTDIR)$(2)"

endef

.PHONY: install uninstall deb check-units
.SILENT: install uninstall

install: all
	$(call each_installed_file,install_file)
	sed -i -e 's|/usr/bin/\([a-z-]*\)|"$(BINDIR)/\1"|' \
		-e 's|/etc/\(sse-broker/broker.json\)|"$(SYSCONFDIR)/\1"|' \
		"$(DESTDIR)$(UNITDIR)/sse-broker.service"
	test -e "$(INSTALLED_CONFIG)" || test -L "$(INSTALLED_CONFIG)" \
		|| install -D -m 644 systemd/broker.json "$(INSTALLED_CONFIG)"
	echo "Installed under $(DESTDIR)$(PREFIX); the configuration is $(INSTALLED_CONFIG)."
	test -n "$(DESTDIR)" || test "$(SYSCONFDIR)" != /etc || echo "To start the service:" \
		"systemd-sysusers && systemctl daemon-reload && systemctl enable --now sse-broker"

# Keeps the history, and keeps the configuration if it has been edited.
uninstall:
	$(call each_installed_file,remove_file)
	if cmp -s systemd/broker.json "$(INSTALLED_CONFIG)"; then rm "$(INSTALLED_CONFIG)"; fi
	for folder in $(addprefix "$(DATADIR)/doc/sse-broker"/,$(wildcard docs/*/) docs) \
		"$(DATADIR)/doc/sse-broker" "$(DATADIR)/sse-broker" "$(SYSCONFDIR)/sse-broker"; do \
		test ! -d "$(DESTDIR)$$folder" || rmdir --ignore-fail-on-non-empty "$(DESTDIR)$$folder"; \
	done

# Builds in a copy of the tree, because the package uses its own compiler flags and cleans first.
deb:
	@scripts/install-packages build deb
	rm -rf build/deb
	mkdir -p build/deb/source
	tar -c --exclude=./build --exclude=./var --exclude=./.git --exclude=./tests . \
		| tar -x -C build/deb/source
	cd build/deb/source && env -u MAKEFLAGS -u MAKELEVEL dpkg-buildpackage --build=binary --no-sign
	@ls build/deb/*.deb

check-units:
	@scripts/install-packages build units
	@$(MAKE) $(PARALLEL) --silent all
	@rm -rf build/units
	@$(MAKE) --silent --no-print-directory install PREFIX="$(CURDIR)/build/units" DESTDIR= >/dev/null
	cd build/units/lib/systemd/system && MANPATH="$(CURDIR)/build/units/share/man" \
		systemd-analyze verify --recursive-errors=no $(UNITS:%=./%)
	cd build/units/lib/systemd/system && systemd-analyze security --offline=true --no-pager \
		--threshold=$(MAX_EXPOSURE) ./sse-broker.service > ../../../exposure.txt \
		|| { cat ../../../exposure.txt; exit 1; }
	@tail -n 1 build/units/exposure.txt
