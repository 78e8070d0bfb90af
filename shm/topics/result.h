/* The result of reading the topic index. */
#pragma once

enum index_result {
    INDEX_OK,
    /* Nothing was read: the data is not in the page cache yet, descriptors or memory ran out, or
     * the index is being rebuilt. Ask again in a few milliseconds. */
    INDEX_RETRY,
    /* An index file is unreadable or fails its checksum. The master must be told, and rebuilds the
     * index. A subscriber that cannot wait for that gets an uncertain gap. */
    INDEX_DAMAGED,
};
