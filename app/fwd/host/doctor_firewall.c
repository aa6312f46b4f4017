/* Looks for a ruleset that is meant for the twins, and is loaded where they are not. */
#include <netinet/in.h> /* before Linux's headers, which then leave its types out */

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <stdlib.h>
#include <string.h>

#include "fwd/mirror/nft/attribute.h"
#include "host/doctor_parts.h"

#define MACHINES_RULESET "/etc/nftables.conf"
#define CURE \
	"  put the router's rules in /etc/fwd/nftables.conf, and run: fwd-enable --now nftables"

/* What a namespace's ruleset is seen to do. All is false if it cannot be read. */
struct ruleset_survey {
	const struct config *config;
	bool has_hooks;
	bool judges_transit; /* by a forward or NAT chain */
	const char *twin;    /* one that a rule names */
};

/* The twin that is named `word`, unless the machine has an interface of that name too. */
static const char *twin_named(const struct config *config, const char *word)
{
	for (unsigned i = 0; i < config->port_count; i++) {
		if (strcmp(config->ports[i].interface, word) == 0 && if_nametoindex(word) == 0)
			return config->ports[i].interface;
	}
	return NULL;
}

static void read_chain(const struct nlmsghdr *message, void *context)
{
	const struct nft_attributes chain = nft_message_attributes(message);
	const struct nft_attributes hook = nft_nested(chain.of[NFTA_CHAIN_HOOK]);
	struct ruleset_survey *survey = context;

	if (chain.of[NFTA_CHAIN_HOOK] == NULL ||
	    !nft_family_is_followed(nft_message_family(message)))
		return;
	/* An empty chain that accepts, as in Debian's default file, does nothing. */
	if (nft_u32(chain.of[NFTA_CHAIN_USE], 0) == 0 &&
	    nft_u32(chain.of[NFTA_CHAIN_POLICY], NF_ACCEPT) == NF_ACCEPT)
		return;
	survey->has_hooks = true;
	survey->judges_transit |= netlink_says(chain.of[NFTA_CHAIN_TYPE], "nat") ||
	                          nft_u32(hook.of[NFTA_HOOK_HOOKNUM], 0) == NF_INET_FORWARD;
}

static void read_rule(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *expressions =
		nft_message_attributes(message).of[NFTA_RULE_EXPRESSIONS];
	struct ruleset_survey *survey = context;
	bool loads_name = false;

	NFT_FOR_EACH(expression, expressions)
	{
		const struct nft_attributes attributes = nft_expression_attributes(expression);
		const char *kind = nft_expression_name(expression);
		char name[IFNAMSIZ + 1] = "";
		uint32_t key =
			strcmp(kind, "meta") == 0 ? nft_u32(attributes.of[NFTA_META_KEY], 0) : 0;

		if (loads_name && strcmp(kind, "cmp") == 0 &&
		    nft_value(attributes.of[NFTA_CMP_DATA], name, IFNAMSIZ) > strlen(name))
			survey->twin = survey->twin ?: twin_named(survey->config, name);
		loads_name = key == NFT_META_IIFNAME || key == NFT_META_OIFNAME;
	}
}

static void dump(struct netlink *netlink, unsigned type, netlink_reader *reader, void *context)
{
	nft_begin(netlink, type, NLM_F_DUMP, NFPROTO_UNSPEC);
	netlink_call(netlink, reader, context);
}

/* `name` is NULL for the machine's namespace, the only one whose rules are read too. */
static struct ruleset_survey survey_ruleset(const struct config *config, const char *name)
{
	struct ruleset_survey survey = {.config = config};
	struct netlink netlink = {0};
	struct netns netns;
	struct error error;

	if (!netns_exists(name) || netns_open(&netns, name, &error) != 0)
		return survey;
	if (netlink_open(&netlink, &netns, NETLINK_NETFILTER) == 0) {
		dump(&netlink, NFT_MSG_GETCHAIN, read_chain, &survey);
		if (name == NULL && survey.has_hooks)
			dump(&netlink, NFT_MSG_GETRULE, read_rule, &survey);
	}
	netlink_close(&netlink);
	netns_close(&netns, true);
	return survey;
}

/* Only the file can tell of a ruleset that names a twin by `iif`: it has failed to load. */
static const char *twin_in_file(const struct config *config)
{
	FILE *file = fopen(MACHINES_RULESET, "re");
	const char *twin = NULL;
	char *line = NULL;
	size_t room = 0;

	while (file != NULL && twin == NULL && getline(&line, &room, file) > 0) {
		char *rest = line;

		line[strcspn(line, "#")] = '\0';
		while (twin == NULL && rest != NULL)
			twin = twin_named(config, strsep(&rest, " \t\r\n\"{},;="));
	}
	free(line);
	if (file != NULL)
		fclose(file);
	return twin;
}

void doctor_examine_firewall(struct doctor *doctor)
{
	const struct config *config = doctor->config;
	struct ruleset_survey outside;
	const char *twin;

	if (config->netns == NULL)
		return;
	outside = survey_ruleset(config, NULL);
	if (outside.twin != NULL)
		doctor_find(doctor, FINDING_WARNING,
		            "the machine's ruleset names %s, but does not guard it: "
		            "the twins are in the namespace %s\n" CURE,
		            outside.twin, config->netns);
	else if ((twin = twin_in_file(config)) != NULL)
		doctor_find(doctor, FINDING_WARNING,
		            MACHINES_RULESET " names %s, but does not guard it: "
		                             "the twins are in the namespace %s\n" CURE,
		            twin, config->netns);
	else if (outside.judges_transit && !survey_ruleset(config, config->netns).has_hooks)
		doctor_find(doctor, FINDING_WARNING,
		            "the machine's ruleset filters or translates transit, but not fwd's: "
		            "the twins are in the namespace %s, which has no rules\n" CURE,
		            config->netns);
}
