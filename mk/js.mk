# The JavaScript client in clients/js, and the linting of all JavaScript and TypeScript.

JS_CLIENT_MODULES := clients/js/node_modules/.package-lock.json
JS_CLIENT_PACKAGE := build/js/sse-broker-client.tgz
# The tests import the client from its installed package, as an application does.
JS_CLIENT_INSTALLED := tests/node/client/node_modules/sse-broker-client/package.json

.PHONY: js-client lint-js

js-client: $(JS_CLIENT_PACKAGE)

test-programs: $(JS_CLIENT_INSTALLED)

$(JS_CLIENT_MODULES): clients/js/package-lock.json
	cd clients/js && npm ci --ignore-scripts --loglevel=error

$(JS_CLIENT_PACKAGE): $(JS_CLIENT_MODULES) $(wildcard clients/js/src/*.ts clients/js/*.*)
	rm -rf $(@D) clients/js/dist
	mkdir -p $(@D)
	cd clients/js && npm pack --loglevel=error --pack-destination $(CURDIR)/$(@D) >/dev/null
	mv $(@D)/*.tgz $@

$(JS_CLIENT_INSTALLED): $(JS_CLIENT_PACKAGE)
	rm -rf tests/node/client/node_modules
	cd tests/node/client && npm install --no-save --no-package-lock --prefer-offline --no-audit \
		--ignore-scripts --loglevel=error $(CURDIR)/$<
	touch $@

lint-js: tests/node/node_modules/.package-lock.json $(JS_CLIENT_MODULES)
	cd clients/js && node_modules/.bin/tsc --noEmit
	tests/node/node_modules/.bin/tsc --project admin/web/status
	tests/node/node_modules/.bin/eslint --config tests/node/eslint.config.js --max-warnings 0 .
