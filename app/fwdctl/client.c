#include "client.h"

#include "answer.h"

json_t *client_ask(const struct invocation *invocation, struct control_request request)
{
	struct error error;
	json_t *result = client_try(invocation->socket, request, &error);

	if (result == NULL)
		fail("%s", error.text);
	return result;
}

int client_show(const struct invocation *invocation, struct control_request request,
                void (*print)(json_t *result))
{
	json_t *result = client_ask(invocation, request);

	if (result == NULL)
		return EXIT_FAILURE;
	if (invocation->json)
		print_json(result);
	else if (print != NULL)
		print(result);
	json_decref(result);
	return EXIT_SUCCESS;
}

json_t *client_word(const char *word)
{
	return json_string(word) ?: json_string("?");
}

json_t *client_flags(const struct invocation *invocation)
{
	const struct command_flag *flags = invocation->command->flags;
	json_t *object = json_object();

	for (int i = 0; flags[i].name != NULL; i++) {
		if (invocation->values[i] != NULL)
			json_object_set_new(object, flags[i].name,
			                    client_word(invocation->values[i]));
	}
	return object;
}
