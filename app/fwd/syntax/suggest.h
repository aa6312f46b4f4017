/* Finds what a misspelt word was meant to be, and words the cure. */
#pragma once

/* Start with {.word = ...}, then offer every word that would have been right. */
struct suggestion {
	const char *word;
	const char *best; /* NULL while nothing is close */
	unsigned distance;
	char choices[400];
	char cure[440];
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

/* An indented line to end an error with: the close word, or else all the choices. */
const char *suggestion_cure(struct suggestion *suggestion);
