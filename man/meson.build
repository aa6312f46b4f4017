# The manual pages, which are made from docs/.
