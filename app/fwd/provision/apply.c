#include "fwd/base/log.h"
#include "provision/loader.h"

int provision_apply(const struct provision *provision, const struct netns *netns,
                    struct error *error)
{
	struct loader loader;
	int result = loader_open(&loader, provision, netns, error);

	if (result != 0)
		return result;
	ledger_clear(loader.ledger);
	loader_add_all(&loader);
	if (loader.result != 0)
		loader_undo(&loader);
	loader_close(&loader);
	return loader.result;
}

static void take_back(const struct provision *provision, const struct netns *netns,
                      void (*how)(struct loader *loader))
{
	struct loader loader;
	struct error error;

	if (provision->ledger == NULL)
		return;
	if (loader_open(&loader, provision, netns, &error) != 0) {
		log_warning("cannot withdraw the configured routes: %s", error.text);
		return;
	}
	how(&loader);
	loader_close(&loader);
}

void provision_withdraw(const struct provision *provision, const struct netns *netns)
{
	take_back(provision, netns, loader_withdraw);
}

void provision_undo(const struct provision *provision, const struct netns *netns)
{
	take_back(provision, netns, loader_undo);
}
