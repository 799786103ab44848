extends: clue/ocnli
description: natural language inference, translated into Chinese
folder: cmnli
