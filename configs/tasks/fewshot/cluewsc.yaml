extends: clue/cluewsc
description: clue/cluewsc, with spans marked as FewCLUE marks them
span_marks: ['', （这是实体）, '', （这是代词）]
