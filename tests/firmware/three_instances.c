/* Runs two instances of one model and one of another, with the core alone.
 *
 * Each record on stdin is an instance's number, a label, two targets and a frame. The output is a
 * line for each decision, and then a line with each instance's raw state.
 */
#include <stdio.h>

#include "edgesnn_gestures.h"
#include "edgesnn_gas_sensor.h"

static void print_decision(void *user, const esn_decision *decision)
{
    printf("%d %d %.9g\n", *(int *)user, decision->label,
           decision->values ? decision->values[0] : decision->margin);
}

int main(void)
{
    static edgesnn_gestures left, right;
    static edgesnn_gas_sensor gas;
    esn_context *contexts[] = {edgesnn_gestures_init(&left), edgesnn_gas_sensor_init(&gas),
                               edgesnn_gestures_init(&right)};
    int numbers[] = {0, 1, 2};
    for (int n = 0; n < 3; n++)
        esn_open(contexts[n],
                 &(esn_options){ESN_LEARN_ALL, ESN_UNMARKED, print_decision, NULL, &numbers[n]});

    struct {
        int32_t number, label;
        float targets[2];
        int8_t frame[64];
    } record;
    while (fread(&record, sizeof record, 1, stdin))
        esn_frame(contexts[record.number], record.frame, record.label, record.targets);

    for (int n = 0; n < 3; n++) {
        const esn_region *region = contexts[n]->model->saved;
        esn_consolidate(contexts[n]);
        for (uint32_t left_over = contexts[n]->model->state_bytes; left_over; region++)
            for (uint32_t at = 0; at < region->size; at++, left_over--)
                printf("%02x", contexts[n]->arena[region->offset + at]);
        puts("");
    }
    return 0;
}
