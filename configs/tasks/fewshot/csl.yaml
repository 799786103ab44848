extends: clue/csl
description: clue/csl, with keywords joined as FewCLUE joins them
joiner: ，
